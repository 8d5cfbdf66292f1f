package connector_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/grpcsink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/status"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// recorder is `kind: record`. It notes "ID TYPE" for each event, and rejects those of the entity "poison".
type recorder struct {
	mu   sync.Mutex
	seen []string
	// replays holds each Batch.Replay that is not empty.
	replays map[string]bool
	// limit, if set, is the highest id that a replay can deliver. Above it the target is away.
	limit atomic.Int64
	opens sync.Map // of *atomic.Int64, by sink
}

type recordConfig struct{ Note string }

type recordingSink struct {
	consumer.Sink
	recorder *recorder
}

func (s recordingSink) Apply(ctx context.Context, b consumer.Batch) error {
	r := s.recorder
	if b.Replay != "" {
		r.mu.Lock()
		r.replays[b.Replay] = true
		r.mu.Unlock()
		limit := r.limit.Load()
		if limit > 0 && b.Events[len(b.Events)-1].ID > limit {
			return errors.New("the target is away")
		}
	}
	return s.Sink.Apply(ctx, b)
}

func (r *recorder) kind() connector.Kind {
	return connector.SinkKind[recordConfig]{
		Name: "record",
		Open: func(_ context.Context, env connector.SinkEnv, _ recordConfig) (consumer.Sink, func(), error) {
			r.opened(env.Sink.ID).Add(1)
			return recordingSink{effectsink.New(env.DB, 1, r.handle), r}, nil, nil
		},
	}
}

func (r *recorder) opened(id string) *atomic.Int64 {
	count, _ := r.opens.LoadOrStore(id, new(atomic.Int64))
	return count.(*atomic.Int64)
}

func (r *recorder) handle(_ context.Context, e consumer.Event) error {
	if e.EntityID == "poison" {
		return errors.New("indigestible")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, fmt.Sprint(e.ID, " ", e.Type))
	return nil
}

// world is a running feed, beside which replicas come and go.
type world struct {
	*recorder
	t     *testing.T
	db    *gorm.DB
	feed  *feed.Feed
	conn  grpc.ClientConnInterface
	kinds []connector.Kind
}

func newWorld(t *testing.T, db *gorm.DB) *world {
	w := &world{recorder: &recorder{replays: map[string]bool{}}, t: t, db: db, feed: feedkit.Start(t, db)}
	conn, err := api.Dial(w.feed)
	feedkit.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	w.conn, w.kinds = conn, []connector.Kind{w.kind(), grpcsink.Kind}
	return w
}

func onPostgres(t *testing.T) *world {
	t.Parallel()
	return newWorld(t, dbtest.Open(t, dbtest.PostgresURL(t)))
}

func (w *world) append(events ...feed.Event) {
	w.t.Helper()
	feedkit.Must(w.t, w.feed.Append(w.db, events...))
}

// expect waits for the next events, and forgets them.
func (w *world) expect(want ...string) {
	w.t.Helper()
	var got []string
	testkit.Eventually(w.t, fmt.Sprint(want), func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		got, w.seen = append(got, w.seen...), nil
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		w.t.Fatalf("delivered %q, want %q", got, want)
	}
}

// reset moves the checkpoint of the sink s as SQL would, with none of Rewind's checks.
func (w *world) reset(after int64) {
	store, err := consumer.OpenStore(w.t.Context(), w.db, "")
	feedkit.Must(w.t, err)
	feedkit.Must(w.t, store.Reset(w.t.Context(), "s", after))
}

var plainSink = connector.Sink{ID: "s", Kind: "record"}

type replica struct {
	*connector.Runner
	t    *testing.T
	stop func()
}

// idle returns a Runner that does not run.
func (w *world) idle(config connector.Config) *replica {
	w.t.Helper()
	if config.DB == nil {
		config.Feed = w.feed
	}
	config.Conn, config.Kinds = w.conn, w.kinds
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(w.t.Output(), nil)))
	runner, err := connector.New(config)
	feedkit.Must(w.t, err)
	w.t.Cleanup(runner.Close)
	return &replica{Runner: runner, t: w.t}
}

func (w *world) start(sinks ...connector.Sink) *replica {
	w.t.Helper()
	return w.idle(connector.Config{Sinks: sinks}).run()
}

func (r *replica) run() *replica {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		feedkit.Must(r.t, <-done)
	})
	r.t.Cleanup(r.stop)
	return r
}

// await returns the source or sink with an id, once it passes a test.
func (r *replica) await(id, what string, test func(connector.Connector) bool) (found connector.Connector) {
	r.t.Helper()
	testkit.Eventually(r.t, id+" to be "+what, func() bool {
		s, err := r.Status(r.t.Context())
		feedkit.Must(r.t, err)
		for _, found = range append(s.Sources, s.Sinks...) {
			if found.ID == id {
				return test(found)
			}
		}
		return false
	})
	return found
}

func (r *replica) awaitState(id string, state connector.State, checkpoint int64) connector.Connector {
	r.t.Helper()
	return r.await(id, fmt.Sprint(state, " at ", checkpoint), func(c connector.Connector) bool { return c.State == state && c.Checkpoint == checkpoint })
}

func (r *replica) awaitReplay(state status.ReplayState, position int64) connector.Replay {
	r.t.Helper()
	return *r.await("s", fmt.Sprint("in a replay, ", state, " at ", position), func(c connector.Connector) bool {
		return c.Replay != nil && c.Replay.State == state && c.Replay.Position == position
	}).Replay
}

func (r *replica) rewind(after int64) {
	r.t.Helper()
	_, _, err := r.Rewind(r.t.Context(), "s", connector.Start{After: after}, false)
	feedkit.Must(r.t, err)
}
