package problem

import (
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"
)

// EventStream is the media type of Server-Sent Events.
const EventStream = "text/event-stream"

// WantsStream reports whether r asks for the feed as Server-Sent Events.
func WantsStream(r *http.Request) bool {
	if !strings.HasSuffix(r.URL.Path, "/v1/events") {
		return false
	}
	for accepted := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		name, params, _ := mime.ParseMediaType(accepted)
		if name == EventStream {
			quality, err := strconv.ParseFloat(params["q"], 64)
			return err != nil || quality > 0
		}
	}
	return false
}

// Frame returns the problem as the last message of a stream.
func (d *Details) Frame() []byte {
	data, _ := json.Marshal(d) // text and a number
	return fmt.Appendf(nil, "event: problem\ndata: %s\n\n", data)
}

// Answer is Write for a request that may be for a stream. An EventSource gives up for good at any status
// but 200, so a problem that will pass reaches it as a stream that ends at once.
func (d *Details) Answer(w http.ResponseWriter, r *http.Request) {
	if !d.passes() || r.Method != http.MethodGet || !WantsStream(r) {
		d.Write(w)
		return
	}
	w.Header().Set("Content-Type", EventStream)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	frame := []byte("retry: 1000\n")
	last := r.Header.Get("Last-Event-ID")
	if last != "" && !strings.ContainsAny(last, "\r\n") {
		// Some clients forget their place when a connection's first message has no id.
		frame = fmt.Appendf(frame, "id: %s\n", last)
	}
	_, _ = w.Write(append(frame, d.Frame()...)) // fails only if the client has gone
}
