//go:build services

package natssink_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/natssink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// forgetful publishes its first events and then fails, as when an acknowledgement is lost.
type forgetful struct {
	consumer.Sink
	failed bool
}

func (f *forgetful) Apply(ctx context.Context, b consumer.Batch) error {
	if f.failed || len(b.Events) == 0 {
		return f.Sink.Apply(ctx, b)
	}
	f.failed = true
	b.From.Cursor += "!" // so that the checkpoint stays
	_ = f.Sink.Apply(ctx, b)
	return errors.New("no acknowledgement")
}

func TestNATSStoresWhatIsSentAgainOnPurpose(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		conn, js := connect(t, sinkkit.NATS(t, 1)[0].Addr)
		stream := newStream(t, js, jetstream.StreamConfig{Name: "events", Duplicates: time.Hour})
		p := sinkkit.NewProducerOn(t, db, feedkit.Events("room", 3)...)
		sink := func() consumer.Sink {
			return &forgetful{Sink: natssink.New(conn, db, natssink.Config{Subject: "events"})}
		}
		deliver := func() {
			running := p.Run(consumer.Config{}, sink())
			running.AwaitCheckpoint(3)
			feedkit.Must(t, running.Stop())
		}
		replay := func() {
			ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
			defer cancel()
			feedkit.Must(t, consumer.Replay(ctx, p.Conn, consumer.Config{Name: "sink"}, consumer.Range{}, sink()))
		}
		rewind := func() {
			feedkit.Must(t, p.Store().Reset(t.Context(), "sink", 0))
			deliver()
		}
		for i, send := range []func(){deliver, replay, replay, rewind, rewind} {
			feedkit.Must(t, stream.Purge(t.Context()))
			send()
			if got := ids(t, stream); !slices.Equal(got, []int64{1, 2, 3}) {
				t.Errorf("after step %d the stream has %v", i, got)
			}
		}
	})
}
