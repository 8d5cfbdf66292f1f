package main

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/ops"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/roster"
)

func init() {
	onServe(func(_ context.Context, s *server) error {
		book, err := newConnectorBook(s.config, s.db, s.log)
		c := &connectors{connectorBook: book, server: s, replays: map[string]*replayJob{}}
		c.life, c.end = context.WithCancel(context.Background())
		s.connectors = c
		s.tasks.add("operations", "reports", c.report)
		s.tasks.add("operations", "replays", c.superviseReplays)
		return err
	})
}

// actionTimeout bounds an operator's request to a sink whose target does not answer.
const actionTimeout = 20 * time.Second

// connectors is a server's ops.Connectors.
type connectors struct {
	*connectorBook
	server *server

	life    context.Context // of the replays
	end     context.CancelFunc
	jobs    sync.WaitGroup
	jobsMu  sync.Mutex
	replays map[string]*replayJob
}

func (c *connectors) sink(id string) (*configuredSink, error) {
	if i := slices.IndexFunc(c.server.sinks, func(k *configuredSink) bool { return k.config.ID == id }); i >= 0 {
		return c.server.sinks[i], nil
	}
	return nil, problem.New(http.StatusNotFound, "NO_SUCH_SINK", "this server has no sink %.64q", id)
}

// forOperator lets the cause of a failure through: those who may ask can read a sink's errors anyway.
func forOperator(err error) error {
	if err == nil || errors.As(err, new(*problem.Details)) {
		return err
	}
	if refusal, ok := errors.AsType[*fault.Error](err); ok && refusal.Kind != fault.ErrUnauthenticated { // which is the sink's token, not the caller's
		return err
	}
	return problem.New(http.StatusBadGateway, "SINK_FAILED", "%s", roster.Clip(err.Error()))
}

// withLetters finds the store with a consumer's dead letters: the feed's database, or else a sink's own.
func (c *connectors) withLetters(ctx context.Context, name string, use func(context.Context, *consumer.Store) error) error {
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	_, local, err := c.countLetters(ctx)
	if err != nil {
		return err
	}
	if local[name] {
		store, err := c.localLetters(ctx)
		if err != nil {
			return err
		}
		return use(ctx, store)
	}
	k, err := c.sink(name)
	if err != nil {
		return problem.New(http.StatusNotFound, "NO_SUCH_CONSUMER", "%.64q is no sink of this server, and keeps no dead letters in the feed's database", name)
	}
	sink, err := k.open(ctx)
	if err != nil {
		return forOperator(err)
	}
	defer sink.release()
	return forOperator(use(ctx, sink.letters))
}

// DeadLetters implements ops.Connectors.
func (c *connectors) DeadLetters(ctx context.Context, name string, after int64, limit int) (page []ops.DeadLetter, err error) {
	err = c.withLetters(ctx, name, func(ctx context.Context, store *consumer.Store) error {
		letters, err := store.DeadLetters(ctx, name, after, limit)
		for _, l := range letters {
			letter := ops.DeadLetter{Error: l.Error, Attempts: l.Attempts, FailedAt: l.FailedAt, Retry: l.Retry}
			e := &letter.Event
			e.ID, e.Time, e.EntityType, e.EntityID, e.Type, e.TenantID = l.Event.ID, l.Event.Time, l.Event.EntityType, l.Event.EntityID, l.Event.Type, l.Event.TenantID
			page = append(page, letter)
		}
		return err
	})
	return page, err
}

// ChangeDeadLetters implements ops.Connectors.
func (c *connectors) ChangeDeadLetters(ctx context.Context, name string, id int64, drop bool) (changed int64, err error) {
	err = c.withLetters(ctx, name, func(ctx context.Context, store *consumer.Store) (err error) {
		one, all := store.Retry, store.RetryAll
		if drop {
			one, all = store.Drop, store.DropAll
		}
		if id == 0 {
			changed, err = all(ctx, name)
		} else if changed, err = 1, one(ctx, name, id); errors.Is(err, consumer.ErrNoDeadLetter) {
			return problem.New(http.StatusNotFound, "NO_SUCH_DEAD_LETTER", "%v", err)
		}
		return err
	})
	return changed, err
}

// Rewind implements ops.Connectors.
func (c *connectors) Rewind(ctx context.Context, id string, to ops.Start, skip bool) (int64, error) {
	k, err := c.sink(id)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	_, now, err := k.rewindTo(ctx, to, skip)
	return now, forOperator(err)
}
