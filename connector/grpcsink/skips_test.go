package grpcsink_test

import (
	"errors"
	"testing"

	"github.com/outfeed/outfeed/connector/grpcsink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

func TestEventNumbersLeaveOutSkippedIDs(t *testing.T) {
	p := sinkkit.NewProducer(t, feedkit.Events("room", 2)...)
	e := &sinkkit.Endpoint{}
	running := p.Run(consumer.Config{}, sinkFor(t, e, grpcsink.Config{}))
	running.AwaitCheckpoint(2)
	skip := feedkit.SkipYear(t, p.Feed, p.DB)
	p.Add(feedkit.Events("room", 2)...)
	status := running.Await("the checkpoint", func(s consumer.Status) bool { return s.Checkpoint == skip.Next+1 })

	expectPositions(t, e, 1, 2, skip.Next, skip.Next+1)
	for i, event := range e.Events() {
		if event.GetEventNumber() != int32(i+1) {
			t.Errorf("event %d has the number %d", i+1, event.GetEventNumber())
		}
	}
	if n := status.Count(1, status.Head); n != 3 {
		t.Errorf("the status counts %d ids after the first", n)
	}
}

func TestAPositionThatARestoreLostIsRefused(t *testing.T) {
	url, restored := dbtest.PostgresURL(t), dbtest.PostgresURL(t)
	p := sinkkit.NewProducerOn(t, dbtest.Open(t, url), feedkit.Events("room", 10)...)
	e := &sinkkit.Endpoint{}
	running := p.Run(consumer.Config{}, sinkFor(t, e, grpcsink.Config{}))
	running.AwaitCheckpoint(10)
	dbtest.Psql(t, restored, dbtest.Tool(t, "pg_dump", url))
	p.Add(feedkit.Events("room", 50)...)
	running.AwaitCheckpoint(60)
	feedkit.Must(t, running.Stop())

	p = sinkkit.NewProducerOn(t, dbtest.Open(t, restored), feedkit.Events("room", 60)...)
	for name, service := range map[string]string{"FeedService": "", "the plain contract": "outfeed.v1.EventService"} {
		running = p.Run(consumer.Config{Service: service}, sinkFor(t, e, grpcsink.Config{}))
		status := running.Await("the refusal", func(s consumer.Status) bool { return s.Err != nil || s.Checkpoint > 60 })
		if !errors.Is(status.Err, consumer.ErrRewound) || len(e.Events()) != 60 || e.Position() != 60 {
			t.Errorf("%s: the endpoint has %d events and is at %d: %v", name, len(e.Events()), e.Position(), status.Err)
		}
	}
}
