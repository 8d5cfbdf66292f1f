package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/problem"
)

const (
	lastEventID = "Last-Event-ID"
	// A client that takes less than sendChunk in stallLimit is cut off.
	sendChunk = 64 << 10
)

// stallLimit is a variable for the tests' sake.
var stallLimit = 30 * time.Second

// streamEvents sends Server-Sent Events. Whatever a user wrote goes in data, as one line of JSON. Each
// id is a cursor, which is what an EventSource resumes from.
func streamEvents(w http.ResponseWriter, r *http.Request, a access, sub feed.Subscription) error {
	var (
		started, broken bool
		position        int64
		cursor          string
	)
	if r.Method == http.MethodHead {
		return streamHeaders(w, r, a, sub)
	}
	err := a.subscribeListed(r.Context(), a.connection(r.RemoteAddr, sub.Filter), sub, func(b feed.Batch) error {
		var frames bytes.Buffer
		if !started {
			setStreamHeaders(w, b)
			if sub.Start.Now {
				// If it is cut off before its first event, the client resumes here and not at a later head.
				fmt.Fprintf(&frames, "id: %s\n\n", b.Cursor)
			}
		}
		if err := appendFrames(&frames, b); err != nil {
			return err
		}
		err := send(w, frames.Bytes())
		started, broken = true, err != nil
		position, cursor = b.Position, b.Cursor
		return err
	})
	switch {
	case !started:
		return err
	case broken || r.Context().Err() != nil:
	case err == nil:
		_ = send(w, fmt.Appendf(nil, "event: end\nid: %s\ndata: {\"position\":%d}\n\n", cursor, position))
	default:
		_ = send(w, a.problem(r, err).Frame())
	}
	return nil
}

func setStreamHeaders(w http.ResponseWriter, first feed.Batch) {
	w.Header().Set("Content-Type", problem.EventStream)
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	w.Header().Set("Outfeed-Head", strconv.FormatInt(first.Head, 10))
}

var errHeadersSet = errors.New("the headers are set")

// streamHeaders answers HEAD with what a stream would begin with.
func streamHeaders(w http.ResponseWriter, r *http.Request, a access, sub feed.Subscription) error {
	err := a.subscribe(r.Context(), sub, func(b feed.Batch) error {
		setStreamHeaders(w, b)
		return errHeadersSet
	})
	if errors.Is(err, errHeadersSet) {
		return nil
	}
	return err
}

func appendFrames(frames *bytes.Buffer, b feed.Batch) error {
	if len(b.Events) == 0 {
		fmt.Fprintf(frames, ": position %d of %d\n\n", b.Position, b.Head)
		return nil
	}
	events, encoder := batchJSON(b), json.NewEncoder(frames)
	events[len(events)-1].Cursor = b.Cursor
	for i := range events {
		fmt.Fprintf(frames, "id: %s\ndata: ", b.CursorAfter(i))
		if err := encoder.Encode(&events[i]); err != nil {
			return err
		}
		frames.WriteByte('\n')
	}
	return nil
}

// send writes and flushes. Its deadlines replace the host's WriteTimeout, which would end a healthy stream.
func send(w http.ResponseWriter, data []byte) error {
	control := http.NewResponseController(w)
	for chunk := range slices.Chunk(data, sendChunk) {
		_ = control.SetWriteDeadline(time.Now().Add(stallLimit)) // a host's middleware may hide it
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	if err := control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	_ = control.SetWriteDeadline(time.Time{})
	return nil
}
