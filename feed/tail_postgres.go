package feed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/store"
)

const (
	lookEvery   = 500 * time.Millisecond
	lookTimeout = 5 * time.Second
	// passPatience is how long a pass may show no sign of life.
	passPatience = 10 * time.Second
	// leastMisses is enough looks to see the numbering lock change hands, and then stay.
	leastMisses = 3
	// weedFor outlasts the reads that held connections to a standby when passes began to work again.
	weedFor = readTimeout + 5*time.Second
)

// numberingHolder names the transaction that holds the numbering lock, or is empty. On a standby it fails.
const numberingHolder = `set transaction read write;
	select coalesce(max(virtualtransaction), '') from pg_catalog.pg_locks
	where locktype = 'advisory' and granted and classid = 1869968486 and objid = pg_catalog.to_regclass('outfeed.events')::oid
		and database = (select oid from pg_catalog.pg_database where datname = pg_catalog.current_database())`

var errPassLost = errors.New("the server is running no pass, and the connection that was to run one does not answer")

type postgres struct{}

func (postgres) restAfter(time.Duration) time.Duration { return 0 }

// guard tells a long pass from a dead connection, which look the same from that connection. It asks the
// server on another: while one transaction keeps the numbering lock, the pass is working or waits for
// one that is. So a pass has no deadline, and a backlog of any size is numbered once.
type guard struct {
	tail            *tail
	db              sqldb.DB
	lookout         *sqldb.Lookout
	every, patience time.Duration

	failing        bool
	failed, weeded time.Time
}

func (postgres) passRunner(ctx context.Context, t *tail, db sqldb.DB) (passRunner, error) {
	lookout, err := db.Lookout(ctx)
	return &guard{tail: t, db: db, lookout: lookout, every: lookEvery, patience: passPatience}, err
}

// run runs a pass, and watches it if it lasts.
func (g *guard) run(ctx context.Context, pass func(context.Context) error) error {
	var err error
	// Where one connection was dead or led to a standby, the pool's others may too.
	if g.failing || time.Since(g.failed) < weedFor && time.Since(g.weeded) > time.Second {
		err = g.db.Weed(ctx)
		g.weeded = time.Now()
	}
	if err == nil || !g.failing {
		err = g.watched(ctx, pass)
	}
	g.failing = err != nil
	if g.failing {
		g.failed = time.Now()
	}
	return err
}

func (g *guard) watched(ctx context.Context, pass func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	watcher := time.AfterFunc(g.every, func() {
		defer close(watched)
		cancel(g.watch(ctx))
	})
	err := pass(ctx)
	cancel(nil)
	if !watcher.Stop() {
		<-watched
	}
	if err != nil && errors.Is(context.Cause(ctx), errPassLost) {
		return errPassLost
	}
	return err
}

// watch returns when ctx ends, or when the server's answers show that the pass is lost. While it gives no
// answer, callers get the error and the pass stays: another connection would fare no better.
func (g *guard) watch(ctx context.Context) error {
	began := time.Now()
	alive, misses, holder, warned := began, 0, "", false
	for ; ctx.Err() == nil; _ = pace.Sleep(ctx, g.every) {
		n, before := g.tail.begin(), holder
		var err error
		holder, err = g.holder(ctx)
		overdue := time.Since(alive) > g.patience
		switch {
		case ctx.Err() != nil:
		case err != nil:
			misses = 0
			if overdue {
				g.tail.logOutcome(err)
				g.tail.settle(n, needPass, err)
			}
			_ = g.db.Weed(ctx) // the next look tells whether it helped
		case holder != "" && holder == before:
			alive, misses = time.Now(), 0
			if !warned && time.Since(began) > g.patience {
				warned = true
				g.tail.log.WarnContext(ctx, "numbering is taking long, as with a large backlog; newer events wait for it")
			}
			g.tail.settle(n, g.show(ctx), nil)
		default:
			misses++
			if overdue && misses >= leastMisses {
				return errPassLost
			}
		}
	}
	return nil
}

func (g *guard) holder(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	holder, err := g.lookout.Ask(ctx, g.db.Q(numberingHolder))
	if err != nil {
		return "", fmt.Errorf("a pass does not answer, nor does the server: %w", err)
	}
	return holder, nil
}

// show publishes the events that have ids already, and returns the need that it has met.
func (g *guard) show(ctx context.Context) need {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	page, err := g.tail.store.Read(ctx, store.Query{MaxEvents: 1})
	shown := g.tail.view.Load().tip
	// Only a pass can begin the epoch that a new server, or a head that fell, calls for.
	if err != nil || page.Tip.Epoch == 0 || page.Tip.Epoch == shown.Epoch && page.Tip.Head < shown.Head {
		return needAnswer
	}
	if g.tail.publish(ctx, page.Tip, nil, false) != nil {
		return needAnswer
	}
	return needView
}
