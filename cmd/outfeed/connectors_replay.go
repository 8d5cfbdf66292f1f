package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/ops"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/roster"
)

type replayJob struct {
	progress ops.Replay
	cancel   context.CancelFunc
}

// Replay implements ops.Connectors.
func (c *connectors) Replay(ctx context.Context, id string, from ops.Start, until int64) error {
	k, err := c.sink(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	bounds, after, last, err := k.replayRange(ctx, from, until)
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
	job := &replayJob{cancel: stop, progress: ops.Replay{State: "running", Began: time.Now().UTC(), After: after, Position: after, Until: last}}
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
		if p := &job.progress; s.Head > 0 { // the producer has answered, and told its skips
			p.Done, p.Total = s.Count(p.After, p.Position), s.Count(p.After, p.Until)
		}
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
