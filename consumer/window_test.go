package consumer

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
)

// heldSink takes every batch at once, but for the one with event 1, which waits for release.
type heldSink struct {
	Sink
	release chan struct{}
}

func (s heldSink) Apply(ctx context.Context, b Batch) error {
	if len(b.Events) > 0 && b.Events[0].ID == 1 {
		select {
		case <-s.release:
		case <-ctx.Done():
		}
	}
	return nil
}

func TestWindowBoundsHowFarPartitionsRunAhead(t *testing.T) {
	for name, c := range map[string]struct{ events, bytes, fit int }{
		"events": {events: 4096, fit: windowEvents / 4096},
		"bytes":  {events: 2, bytes: 1 << 20, fit: windowBytes >> 20},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sink := heldSink{release: make(chan struct{})}
				l, err := newLoop(&Conn{}, Config{Name: "c", Logger: slog.New(slog.DiscardHandler)}, sink)
				if err != nil {
					t.Fatal(err)
				}
				l.traits.Partitions = 2
				s := &session{loop: l, lanes: make([]sync.Mutex, 2)}

				const more = 3
				in := make(chan *response, c.fit+more)
				var head int64
				for range cap(in) {
					resp := &response{bytes: c.bytes}
					for range c.events {
						head++
						resp.events = append(resp.events, Event{ID: head, EntityID: strconv.FormatInt(head, 10)})
					}
					resp.position, resp.lastID = head, head
					in <- resp
				}
				close(in)
				done := make(chan error, 1)
				go func() { done <- s.inPartitions(t.Context(), in) }()

				synctest.Wait() // until nothing can move
				if len(in) != more || s.checkpoint().ID != 0 {
					t.Errorf("with event 1 unhandled, it took %d responses, not %d, and stored %+v", cap(in)-len(in), c.fit, s.checkpoint())
				}
				close(sink.release)
				if err := <-done; err != nil || s.checkpoint().ID != head {
					t.Errorf("it ended with %v at %+v; want id %d", err, s.checkpoint(), head)
				}
			})
		})
	}
}
