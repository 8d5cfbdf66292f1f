package api

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/state"
)

// A page ends at its limit, once it has pageBytes, or once it has searched for pageSearch.
const (
	defaultPageEvents = 100
	maxPageEvents     = 4096
	pageBytes         = 1 << 20
	pageSearch        = 5 * time.Second
)

type pageJSON struct {
	Events []eventJSON `json:"events"`
	// Next is a cursor. The last page has one too, to ask for later events with.
	Next     string `json:"next"`
	More     bool   `json:"more"`
	Position int64  `json:"position"`
	Head     int64  `json:"head"`
}

func listEvents(w http.ResponseWriter, r *http.Request, a access) error {
	w.Header().Add("Vary", "Accept")
	q := readQuery(r)
	sub, startedBy := readSubscription(q)
	limit := q.number("limit", 0, 1, maxPageEvents)
	sub.Heartbeat = time.Duration(q.number("heartbeat_ms", 0, 50, 60_000)) * time.Millisecond
	stream := problem.WantsStream(r)
	if stream && limit > 0 {
		q.refuse("limit", "is for pages; end a stream with until")
	}
	if err := q.done(); err != nil {
		return err
	}
	if stream {
		return blame(startedBy, streamEvents(w, r, a, sub))
	}
	if limit == 0 {
		limit = defaultPageEvents
	}
	page, err := readPage(r.Context(), a, sub, int(limit))
	if err != nil {
		return blame(startedBy, err)
	}
	return writeJSON(w, page)
}

// readSubscription also returns the name of the parameter or header that gave the start.
func readSubscription(q *query) (sub feed.Subscription, startedBy string) {
	sub = feed.Subscription{
		Filter: q.filter(),
		Since:  q.instant("since"), State: q.flag("state", false), OmitPayloads: !q.flag("payloads", true),
	}
	if until := q.text("until"); until == "head" {
		sub.UntilHead = true
	} else {
		sub.Until = q.parseNumber("until", until, 0, 1, math.MaxInt64)
	}

	after, cursor := q.text("after"), q.text("cursor")
	switch {
	case cursor != "" && after != "":
		q.refuse("cursor", "does not go with after; give one of them")
	case cursor != "":
		sub.Start.Cursor, startedBy = cursor, "cursor"
	case after == "head":
		sub.Start.Now = true
	default:
		sub.Start.After, startedBy = q.parseNumber("after", after, 0, 0, math.MaxInt64), "after"
	}
	// A reconnecting EventSource repeats its first URL, and adds where it has got to.
	if last := q.request.Header.Get(lastEventID); last != "" && problem.WantsStream(q.request) {
		sub.Start, startedBy = feed.Start{Cursor: last}, lastEventID
		if strings.Trim(last, "-0123456789") == "" {
			sub.Start = feed.Start{After: q.parseNumber(lastEventID, last, 0, 0, math.MaxInt64)}
		}
	}
	return sub, startedBy
}

// blame names the parameter that gave the start, if the feed has refused that start.
func blame(parameter string, err error) error {
	for _, kind := range []error{fault.ErrBadCursor, fault.ErrForeign, fault.ErrRewound, fault.ErrBeyondHead, fault.ErrExpired} {
		if errors.Is(err, kind) {
			p := problem.Of(err)
			p.Parameter = parameter
			return p
		}
	}
	return err
}

var (
	errPageFull     = errors.New("the page is full")
	errBatchTooLong = errors.New("the batch does not fit the page")
)

// readPage collects batches. A cursor stands only at a batch's end, so if one is longer than the room
// that is left, it is read again, shorter.
func readPage(ctx context.Context, a access, sub feed.Subscription, limit int) (pageJSON, error) {
	page, size, began := pageJSON{Events: []eventJSON{}}, 0, time.Now()
	sub.UntilHead, sub.Heartbeat = true, pageSearch
	until := sub.Until
	for {
		sub.MaxBatchEvents = limit - len(page.Events)
		err := a.subscribe(ctx, sub, func(b feed.Batch) error {
			if len(page.Events)+len(b.Events) > limit {
				return errBatchTooLong
			}
			if len(b.Skips) > 0 {
				until = b.Skips.Settle(sub.Until)
			}
			searched := page.Next != "" && time.Since(began) >= pageSearch
			page.Events = append(page.Events, batchJSON(b)...)
			page.Next, page.Position, page.Head = b.Cursor, b.Position, b.Head
			page.More = !b.CaughtUp && (sub.Until == 0 || b.Position < until)
			for i := range b.Events {
				size += b.Events[i].Size()
			}
			for _, s := range b.States {
				size += len(s.JSON)
			}
			if len(page.Events) == limit || size >= pageBytes || searched {
				return errPageFull
			}
			return nil
		})
		switch {
		case errors.Is(err, errBatchTooLong):
			sub.Start = feed.Start{Cursor: page.Next}
		case errors.Is(err, errPageFull):
			return page, nil
		default:
			return page, err
		}
	}
}

// getState answers with the state's own bytes, so that no number is rounded and no key is moved.
func getState(w http.ResponseWriter, r *http.Request, a access) error {
	q := readQuery(r)
	id := q.pathID("id")
	read := a.states
	if q.flag("across_tenants", false) {
		read = a.statesAcrossTenants
	}
	if err := q.done(); err != nil {
		return err
	}
	found, err := read(r.Context(), id)
	if err != nil {
		return err
	}
	es, status := found[id], http.StatusNotFound
	switch es.state.Status {
	case state.Found:
		writeBody(w, es.state.JSON)
		return nil
	case state.Gone:
		status = http.StatusGone
	case state.TooLarge, state.Unreadable:
		status = http.StatusUnprocessableEntity
	case state.None:
	}
	reason, message := es.whyNone(id)
	return problem.New(status, reason, "%s", message)
}
