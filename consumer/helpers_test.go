package consumer_test

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) {
	// Nothing can stop the cache of a host that has PrepareStmt on.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"))
}

var must = feedkit.Must

// producer is a real feed, served on loopback.
type producer struct {
	t    *testing.T
	db   *gorm.DB
	feed *feed.Feed
	addr string
	conn *consumer.Conn
}

func sqlite(t *testing.T) *gorm.DB { return dbtest.Open(t, dbtest.SQLitePath(t)) }

func newProducer(t *testing.T, db *gorm.DB, opts ...api.Option) *producer {
	p := &producer{t: t, db: db, feed: feedkit.Start(t, db)}
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	must(t, api.Register(server, p.feed, opts...))
	p.addr = feedkit.Listen(t, server)
	p.conn = dial(t, p.addr)
	return p
}

func dial(t *testing.T, addrs ...string) *consumer.Conn {
	conn, err := consumer.Dial(addrs, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p *producer) append(events ...feed.Event) {
	p.t.Helper()
	must(p.t, p.db.Transaction(func(tx *gorm.DB) error { return p.feed.Append(tx, events...) }))
}

// add appends events for the entities "1" to n.
func (p *producer) add(entityType string, n int) {
	p.t.Helper()
	p.append(feedkit.Events(entityType, n)...)
}

// trackUsers creates an empty table, and tracks it with its changes.
func (p *producer) trackUsers() {
	p.t.Helper()
	dbtest.Exec(p.t, p.db, "create table users (id bigint primary key, name text, age int)")
	must(p.t, p.feed.Track(p.t.Context(), "users", feed.Table{Type: "user", Columns: []string{"name", "age"}, Changes: true}))
	testkit.Eventually(p.t, "the backfill", func() bool {
		d, err := p.feed.Describe(p.t.Context())
		return err == nil && d.Tracked["user"].Backfill.Status != feed.BackfillRunning
	})
}

// backup returns a function that serves a copy of the SQLite database as it is now.
func (p *producer) backup() (restore func() *producer) {
	path := dbtest.SQLitePath(p.t)
	must(p.t, p.db.Exec("vacuum into ?", path).Error)
	return func() *producer { return newProducer(p.t, dbtest.Open(p.t, path)) }
}

// running is a consumer in the background.
type running struct {
	t      *testing.T
	log    testkit.Buffer
	status atomic.Pointer[consumer.Status]
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func start(t *testing.T, conn grpc.ClientConnInterface, cfg consumer.Config, sink consumer.Sink) *running {
	ctx, cancel := context.WithCancel(context.Background())
	r := &running{t: t, cancel: cancel, done: make(chan struct{})}
	r.status.Store(&consumer.Status{})
	if cfg.Name == "" {
		cfg.Name = "c"
	}
	if cfg.Heartbeat == 0 {
		cfg.Heartbeat = 50 * time.Millisecond
	}
	cfg.MaxBackoff = 20 * time.Millisecond
	if cfg.StopTimeout == 0 {
		cfg.StopTimeout = 500 * time.Millisecond
	}
	cfg.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(&r.log, t.Output()), nil))
	cfg.Observe = func(s consumer.Status) { r.status.Store(&s) }
	go func() {
		defer close(r.done)
		r.err = consumer.Run(ctx, conn, cfg, sink)
	}()
	t.Cleanup(func() { cancel(); <-r.done })
	return r
}

// wait returns what Run returned.
func (r *running) wait() error {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(testkit.Patience):
		r.t.Fatalf("Run did not return; status %+v", r.status.Load())
	}
	return r.err
}

func (r *running) stop() {
	r.t.Helper()
	r.cancel()
	must(r.t, r.wait())
}

func (r *running) until(what string, done func(consumer.Status) bool) consumer.Status {
	r.t.Helper()
	var s consumer.Status
	testkit.Eventually(r.t, what, func() bool {
		select {
		case <-r.done:
			r.t.Fatalf("waiting for %s, Run returned %v", what, r.err)
		default:
		}
		s = *r.status.Load()
		return done(s)
	})
	return s
}

func (r *running) reach(id int64) {
	r.t.Helper()
	r.until("the checkpoint", func(s consumer.Status) bool { return s.Checkpoint == id })
}

func (r *running) blocked(attempts int) consumer.Status {
	r.t.Helper()
	return r.until("the sink to be blocked", func(s consumer.Status) bool { return s.Attempts >= attempts })
}

// ledger is a consumer's table with a row for each time that an event was applied.
type ledger struct {
	t     *testing.T
	db    *gorm.DB
	store *consumer.Store
}

func newLedger(t *testing.T, db *gorm.DB) *ledger {
	dbtest.Exec(t, db, "create table applied (id bigint)")
	store, err := consumer.OpenStore(t.Context(), db, "")
	must(t, err)
	return &ledger{t, db, store}
}

// sink writes each event's row, and then calls after, if there is one.
func (l *ledger) sink(after func(tx *gorm.DB, e consumer.Event) error) *gormsink.Sink {
	return gormsink.New(l.db, func(tx *gorm.DB, e consumer.Event) error {
		if err := tx.Exec("insert into applied values (?)", e.ID).Error; err != nil || after == nil {
			return err
		}
		return after(tx, e)
	})
}

func (l *ledger) expect(want ...int64) {
	l.t.Helper()
	var got []int64
	must(l.t, l.db.Raw("select id from applied order by id").Scan(&got).Error)
	expectIDs(l.t, got, want)
}

func (l *ledger) checkpoint() consumer.Checkpoint {
	l.t.Helper()
	c, err := l.store.Load(l.t.Context(), "c")
	must(l.t, err)
	return c
}

func (l *ledger) letters() []consumer.DeadLetter {
	l.t.Helper()
	letters, err := l.store.DeadLetters(l.t.Context(), "c", 0, 1000)
	must(l.t, err)
	return letters
}

func expectIDs(t *testing.T, got, want []int64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d ids %v\nwant %d ids %v", len(got), got[:min(len(got), 60)], len(want), want[:min(len(want), 60)])
	}
}

var ids = feedkit.Range

// memory is a sink that records what the loop gives it.
type memory struct {
	traits consumer.Traits
	// before may fail or delay a batch.
	before func(context.Context, consumer.Batch) error

	mu      sync.Mutex
	stored  consumer.Checkpoint
	batches []consumer.Batch
}

func (m *memory) Open(context.Context, string) (consumer.Traits, error) { return m.traits, nil }

func (m *memory) Load(context.Context, string) (consumer.Checkpoint, error) {
	return m.checkpoint(), nil
}

func (m *memory) Apply(ctx context.Context, b consumer.Batch) error {
	if m.before != nil {
		if err := m.before(ctx, b); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.To.Valid {
		if b.From != m.stored {
			return consumer.ErrMoved
		}
		m.stored = b.To
	}
	b.Events = slices.Clone(b.Events)
	m.batches = append(m.batches, b)
	return nil
}

func (m *memory) checkpoint() consumer.Checkpoint {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stored
}

func (m *memory) seen() []consumer.Batch {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.batches)
}

func (m *memory) events() (events []consumer.Event) {
	for _, b := range m.seen() {
		events = append(events, b.Events...)
	}
	return events
}

func (m *memory) ids() (all []int64) {
	for _, e := range m.events() {
		all = append(all, e.ID)
	}
	return all
}

// failing returns a hook that blames the event with an id.
func failing(id int64, err error) func(context.Context, consumer.Batch) error {
	return func(ctx context.Context, b consumer.Batch) error {
		return b.Each(ctx, func(_ context.Context, e consumer.Event) error {
			if e.ID == id {
				return err
			}
			return nil
		})
	}
}

// tap counts the streams of a connection, and the messages that they receive.
type tap struct {
	grpc.ClientConnInterface
	streams, messages atomic.Int64
}

func (c *tap) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if desc.ClientStreams { // the reports
		return c.ClientConnInterface.NewStream(ctx, desc, method, opts...)
	}
	c.streams.Add(1)
	stream, err := c.ClientConnInterface.NewStream(ctx, desc, method, opts...)
	return tappedStream{stream, c}, err
}

// hear waits for n more messages, which on an idle feed are heartbeats.
func (c *tap) hear(t *testing.T, n int64) {
	n += c.messages.Load()
	testkit.Eventually(t, "heartbeats", func() bool { return c.messages.Load() >= n })
}

type tappedStream struct {
	grpc.ClientStream
	tap *tap
}

func (s tappedStream) RecvMsg(m any) error {
	defer s.tap.messages.Add(1)
	return s.ClientStream.RecvMsg(m)
}
