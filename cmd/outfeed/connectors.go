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

type replayJob struct {
	progress ops.Replay
	cancel   context.CancelFunc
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

// Replay implements ops.Connectors.
func (c *connectors) Replay(ctx context.Context, id string, from ops.Start, until int64) error {
	k, err := c.sink(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	bounds, after, err := k.replayRange(ctx, from, until)
	if err != nil {
		return forOperator(err)
	}
	c.jobsMu.Lock()
	defer c.jobsMu.Unlock()
	if last := c.replays[id]; last != nil && last.progress.State == "running" {
		return problem.New(http.StatusConflict, "REPLAY_RUNNING", "sink %q is in a replay already; wait for it, or cancel it", id)
	} else if c.life.Err() != nil {
		return fault.ErrUnavailable.New("the server is shutting down")
	}
	life, stop := context.WithCancel(c.life)
	job := &replayJob{cancel: stop, progress: ops.Replay{State: "running", Began: time.Now().UTC(), After: after, Position: after, Until: bounds.Until}}
	c.replays[id] = job
	c.jobs.Go(func() {
		defer stop()
		c.runReplay(life, k, bounds, job)
	})
	return nil
}

func (c *connectors) runReplay(ctx context.Context, k *configuredSink, bounds consumer.Range, job *replayJob) {
	err := k.replay(ctx, bounds, func(s consumer.Status) {
		c.jobsMu.Lock()
		defer c.jobsMu.Unlock()
		job.progress.Position, job.progress.Error = max(job.progress.Position, s.Checkpoint), ""
		if err := errors.Join(s.Err, s.ConnErr); err != nil {
			job.progress.Error = roster.Clip(err.Error())
		}
	})
	c.jobsMu.Lock()
	defer c.jobsMu.Unlock()
	switch p := &job.progress; {
	case err == nil:
		p.State = "finished"
	case ctx.Err() != nil:
		p.State = "cancelled"
	default:
		p.State, p.Error = "failed", roster.Clip(err.Error())
	}
	k.log.Info("a replay has ended", "state", job.progress.State, "position", job.progress.Position, "until", job.progress.Until, "error", job.progress.Error)
}

// CancelReplay implements ops.Connectors.
func (c *connectors) CancelReplay(id string) error {
	if _, err := c.sink(id); err != nil {
		return err
	}
	c.jobsMu.Lock()
	defer c.jobsMu.Unlock()
	job := c.replays[id]
	if job == nil || job.progress.State != "running" {
		return problem.New(http.StatusConflict, "NO_REPLAY", "this replica runs no replay for sink %q", id)
	}
	job.cancel()
	return nil
}

func (c *connectors) replayOf(id string) *ops.Replay {
	c.jobsMu.Lock()
	defer c.jobsMu.Unlock()
	if job := c.replays[id]; job != nil {
		return new(job.progress)
	}
	return nil
}

// superviseReplays ends the replays when the server's tasks end.
func (c *connectors) superviseReplays(ctx context.Context) error {
	<-ctx.Done()
	c.jobsMu.Lock()
	c.end()
	c.jobsMu.Unlock()
	c.jobs.Wait()
	return nil
}
