// Package feedtest lets a producer's tests assert what their code published.
package feedtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
)

// Recorder reads the events that commit after it was made. The feed need not be running.
type Recorder struct {
	t     testing.TB
	feed  *feed.Feed
	start feed.Start
}

// Record starts recording at the feed's head.
func Record(t testing.TB, f *feed.Feed) *Recorder {
	t.Helper()
	r := &Recorder{t: t, feed: f, start: feed.Start{Now: true}}
	r.Events()
	return r
}

// Events returns the events committed since the last call of Events or Expect, or since Record. It
// does not wait: every transaction that has committed is included.
func (r *Recorder) Events() []feed.Event {
	r.t.Helper()
	var events []feed.Event
	err := r.feed.Subscribe(r.t.Context(), feed.Subscription{Start: r.start, UntilHead: true}, func(b feed.Batch) error {
		events, r.start = append(events, b.Events...), feed.Start{Cursor: b.Cursor}
		return nil
	})
	if err != nil {
		r.t.Fatalf("reading the feed: %v", err)
	}
	return events
}

// Expect fails the test unless Events returns exactly these, in order. Each is written
// "entityType entityID eventType", followed by " @tenant" if it has one: "order 42 paid @acme".
func (r *Recorder) Expect(want ...string) {
	r.t.Helper()
	var got []string
	for _, e := range r.Events() {
		line := e.EntityType + " " + e.EntityID + " " + e.Type
		if e.TenantID != "" {
			line += " @" + e.TenantID
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("published %d events:\n\t%s\nwant %d:\n\t%s", len(got), strings.Join(got, "\n\t"), len(want), strings.Join(want, "\n\t"))
	}
}
