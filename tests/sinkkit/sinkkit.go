// Package sinkkit gives tests and benchmarks the other ends of the sinks, on loopback.
package sinkkit

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// Producer is a feed, running and served.
type Producer struct {
	*feed.Feed
	DB   *gorm.DB
	Conn *grpc.ClientConn
	t    testing.TB
}

// NewProducer is NewProducerOn with a new SQLite file.
func NewProducer(t testing.TB, events ...feed.Event) *Producer {
	t.Helper()
	return NewProducerOn(t, dbtest.Open(t, dbtest.SQLitePath(t)), events...)
}

func NewProducerOn(t testing.TB, db *gorm.DB, events ...feed.Event) *Producer {
	t.Helper()
	p := &Producer{DB: db, t: t}
	p.Feed = feedkit.Start(t, p.DB)
	p.Conn = feedkit.Serve(t, p.Feed)
	p.Add(events...)
	return p
}

// Add commits events in one transaction.
func (p *Producer) Add(events ...feed.Event) {
	p.t.Helper()
	feedkit.Must(p.t, p.Append(p.DB, events...))
}

// Store returns a store of checkpoints and dead letters beside the feed.
func (p *Producer) Store() *consumer.Store {
	p.t.Helper()
	store, err := consumer.OpenStore(p.t.Context(), p.DB, "")
	feedkit.Must(p.t, err)
	return store
}

// Running is a consumer that runs until Stop or the end of the test.
type Running struct {
	// Log has what the consumer has logged.
	Log testkit.Buffer
	// Stop cancels the consumer, and returns what Run did.
	Stop func() error

	t      testing.TB
	mu     sync.Mutex
	status consumer.Status
}

// Run starts a consumer named "sink" that retries quickly.
func (p *Producer) Run(cfg consumer.Config, sink consumer.Sink) *Running {
	r := &Running{t: p.t}
	cfg.Name, cfg.MaxBackoff, cfg.Logger = "sink", 20*time.Millisecond, slog.New(slog.NewTextHandler(&r.Log, nil))
	cfg.Observe = func(status consumer.Status) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.status = status
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- consumer.Run(ctx, p.Conn, cfg, sink) }()
	r.Stop = sync.OnceValue(func() error { cancel(); return <-done })
	p.t.Cleanup(func() {
		_ = r.Stop()
		if log := r.Log.String(); p.t.Failed() {
			p.t.Log(log[max(0, len(log)-4000):])
		}
	})
	return r
}

// Await returns the first status that done accepts.
func (r *Running) Await(what string, done func(consumer.Status) bool) (status consumer.Status) {
	r.t.Helper()
	testkit.Eventually(r.t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		status = r.status
		return done(status)
	})
	return status
}

// AwaitCheckpoint waits until the checkpoint is id.
func (r *Running) AwaitCheckpoint(id int64) {
	r.t.Helper()
	r.Await("the checkpoint", func(s consumer.Status) bool { return s.Checkpoint == id })
}

// AwaitBlocked waits until the sink has failed that many times in a row with the checkpoint at id.
func (r *Running) AwaitBlocked(id int64, attempts int) error {
	r.t.Helper()
	return r.Await("the sink to be blocked", func(s consumer.Status) bool { return s.Checkpoint == id && s.Attempts >= attempts }).Err
}
