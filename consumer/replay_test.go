package consumer_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestReplayRanges(t *testing.T) {
	eachService(t, func(t *testing.T, cfg consumer.Config) {
		p := newProducer(t, sqlite(t))
		cfg.Types = []string{"order"}
		must(t, consumer.Replay(t.Context(), p.conn, cfg, consumer.Range{}, &memory{}))
		p.add("order", 5)
		time.Sleep(5 * time.Millisecond) // SQLite's clock has milliseconds.
		since := time.Now().Add(-2 * time.Millisecond)
		p.add("order", 5)
		p.add("other", 1)

		stored := consumer.Checkpoint{ID: 7, Valid: true}
		for bounds, want := range map[consumer.Range][]int64{
			{}:                            ids(1, 10),
			{After: 2, Until: 4}:          ids(3, 4),
			{After: 4, Until: 4}:          nil,
			{After: 11}:                   nil,
			{After: 8, Until: 99}:         ids(9, 10),
			{Until: 3, Follow: true}:      ids(1, 3),
			{Since: since, Until: 8}:      ids(6, 8),
			{Since: since.Add(time.Hour)}: nil,
		} {
			for _, partitions := range []int{0, 3} {
				sink := &memory{stored: stored, traits: consumer.Traits{Partitions: partitions}}
				must(t, consumer.Replay(t.Context(), p.conn, cfg, bounds, sink))
				if got := slices.Sorted(slices.Values(sink.ids())); !slices.Equal(got, want) || sink.checkpoint() != stored {
					t.Errorf("%+v in %d partitions gave %v and checkpoint %+v; want %v", bounds, partitions, got, sink.checkpoint(), want)
				}
			}
		}
		for _, bounds := range []consumer.Range{{After: -1}, {After: 5, Until: 2}, {After: 12}} {
			if err := consumer.Replay(t.Context(), p.conn, cfg, bounds, &memory{}); err == nil {
				t.Errorf("%+v was accepted", bounds)
			}
		}
	})
}

func TestReplayKeepsItsEndAcrossReconnections(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	events := feedkit.Events("blob", 40)
	for i := range events {
		events[i].Payload = make([]byte, 300<<10)
	}
	p.append(events...)
	proxy := testkit.NewProxy(t, p.addr)
	conn, err := consumer.Dial([]string{proxy.Addr}, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(1<<16))
	must(t, err)
	defer conn.Close()
	sink := &memory{before: func(_ context.Context, b consumer.Batch) error {
		if b.Events[0].ID == 1 {
			p.add("blob", 5)
			proxy.Cut()
		}
		return nil
	}}
	must(t, consumer.Replay(t.Context(), conn, consumer.Config{Name: "c"}, consumer.Range{}, sink))
	expectIDs(t, sink.ids(), ids(1, 40))
	if proxy.Accepted() < 2 {
		t.Error("the replay did not have to reconnect")
	}
}

func TestReplayBesideRun(t *testing.T) {
	t.Parallel()
	p, l := newProducer(t, sqlite(t)), newLedger(t, sqlite(t))
	p.add("order", 3)
	sink := l.sink(nil)
	start(t, p.conn, consumer.Config{}, sink).reach(3)
	before := l.checkpoint()
	must(t, consumer.Replay(t.Context(), p.conn, consumer.Config{Name: "c"}, consumer.Range{Until: 2}, sink))
	l.expect(1, 1, 2, 2, 3)
	if l.checkpoint() != before {
		t.Errorf("the checkpoint moved to %+v", l.checkpoint())
	}
}

func TestCancelledReplayIsAnError(t *testing.T) {
	t.Parallel()
	p := newProducer(t, sqlite(t))
	p.add("order", 3)
	ctx, cancel := context.WithCancel(t.Context())
	sink := &memory{traits: consumer.Traits{MaxBatch: 1}, before: func(context.Context, consumer.Batch) error { cancel(); return nil }}
	if err := consumer.Replay(ctx, p.conn, consumer.Config{Name: "c"}, consumer.Range{}, sink); !errors.Is(err, context.Canceled) {
		t.Errorf("Replay returned %v after %v", err, sink.ids())
	}
}
