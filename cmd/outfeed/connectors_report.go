package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/ops"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/roster"
)

// report keeps this server's connectors in the book until ctx ends.
func (c *connectors) report(ctx context.Context) error {
	rows, err := c.reports.Read(ctx, nil)
	if err != nil {
		return err
	}
	configured := c.configured()
	for i, row := range rows {
		if i > 0 && rows[i-1].Key == row.Key {
			continue
		}
		if own, ok := configured[row.Key]; ok {
			last := row.Report
			own.LastError, own.LastErrorAt, own.Checkpoint, own.Head, own.DeadLetters = last.LastError, last.LastErrorAt, last.Checkpoint, last.Head, last.DeadLetters
			configured[row.Key] = own
		} else if !row.Present { // it has been taken out of the configuration
			if err := c.reports.Forget(ctx, row.Key); err != nil {
				return err
			}
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	for key, first := range configured {
		if member := c.reports.Join(key, c.describe(key, first)); member != nil {
			running.Go(func() { c.keepDescribing(ctx, key, member) })
		}
	}
	c.reports.Run(ctx)
	return nil
}

func (c *connectors) keepDescribing(ctx context.Context, key roster.Key, member *roster.Member[ops.Connector]) {
	var counted time.Time
	for pace.Sleep(ctx, 500*time.Millisecond) == nil {
		member.Update(func(r *ops.Connector) { *r = c.describe(key, *r) })
		k, _ := c.sink(key.Name)
		if key.Owner != "sink" || k == nil || time.Since(counted) < 5*time.Second {
			continue
		}
		// Only the replica that delivers has the sink's own database open.
		if store := k.ownLetters.Load(); store != nil {
			counted = time.Now()
			limited, cancel := context.WithTimeout(ctx, 2*time.Second)
			if counts, err := store.CountDeadLetters(limited); err == nil {
				member.Update(func(r *ops.Connector) { r.DeadLetters = int64(counts[key.Name]) })
			}
			cancel()
		}
	}
}

var (
	taskStates = map[taskState]string{taskRunning: ops.Running, taskRetrying: ops.Retrying, taskFailed: ops.Stopped, taskFinished: ops.Finished}
	sinkStates = map[sinkState]string{
		sinkStandby: ops.Standby, sinkRunning: ops.Running, sinkDisconnected: ops.Disconnected, sinkBlocked: ops.Retrying, sinkStopped: ops.Stopped,
	}
)

// describe brings a report up to date from this server's memory.
func (c *connectors) describe(key roster.Key, r ops.Connector) ops.Connector {
	tasks := c.server.tasks.status()
	task := tasks[slices.IndexFunc(tasks, func(t taskStatus) bool { return t.role == key.Owner && t.id == key.Name })]
	state, failure, failedAt := taskStates[task.state], task.err, r.LastErrorAt
	if task.state == taskRetrying || task.state == taskFailed {
		failedAt = task.since
	}
	if k, _ := c.sink(key.Name); key.Owner == "sink" && k != nil {
		s := k.status()
		if task.state == taskRunning {
			state, failure, failedAt = sinkStates[s.state], s.lastErr, s.lastErrAt
		}
		if state == ops.Retrying && s.progress.Attempts >= 3 {
			state = ops.Stuck
		}
		if state == ops.Retrying && errors.Is(failure, consumer.ErrOtherPurpose) {
			state = ops.Stopped
		}
		r.Warning = roster.Clip(s.progress.Warning)
		if s.progress.Head > 0 {
			r.Checkpoint, r.Head = s.progress.Checkpoint, s.progress.Head
		}
		r.Replay = c.replayOf(key.Name)
	}
	if failure != nil {
		text := roster.Clip(failure.Error())
		if text != r.LastError && !failedAt.After(r.LastErrorAt) {
			failedAt = time.Now()
		}
		r.LastError, r.LastErrorAt = text, failedAt.UTC()
	}
	if state != r.State {
		r.State, r.Since = state, time.Now().UTC()
	}
	return r
}
