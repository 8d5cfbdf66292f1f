package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/outfeed/outfeed/internal/pace"
)

// task runs until ctx ends. If it fails or panics it is run again after a
// pause, unless its error is from [permanent]. If it returns nil it is finished.
type task func(ctx context.Context) error

// permanent marks an error that trying again cannot cure.
func permanent(err error) error { return backoff.Permanent(err) }

type taskState string

const (
	taskRunning  taskState = "running"
	taskRetrying taskState = "retrying"
	taskFailed   taskState = "failed"
	taskFinished taskState = "finished"
)

type taskStatus struct {
	role, id string
	state    taskState
	since    time.Time
	failures int
	// err is the latest failure, kept while the task runs again.
	err error
}

const longestRestartPause = 5 * time.Second

// supervisor runs the sources and sinks, so that one's failure touches no other.
type supervisor struct {
	log *slog.Logger

	mu       sync.Mutex
	tasks    []task
	statuses []taskStatus
}

// add must be called before run. role is "source" or "sink", for example.
func (s *supervisor) add(role, id string, run task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tasks = append(s.tasks, run)
	s.statuses = append(s.statuses, taskStatus{role: role, id: id, state: taskRunning, since: time.Now()})
}

// status returns the state of every task, in the order they were added.
func (s *supervisor) status() []taskStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.statuses)
}

// run returns once every task has.
func (s *supervisor) run(ctx context.Context) {
	var wg sync.WaitGroup
	for i, status := range s.status() {
		wg.Go(func() { s.keep(ctx, i, s.log.With(status.role, status.id)) })
	}
	wg.Wait()
}

func (s *supervisor) keep(ctx context.Context, i int, log *slog.Logger) {
	pauses := pace.Backoff(longestRestartPause)
	for {
		began := time.Now()
		err := attempt(ctx, s.tasks[i], log)
		switch {
		case err == nil, ctx.Err() != nil:
			if err != nil && !errors.Is(err, context.Canceled) {
				log.Warn("did not stop cleanly", "error", err)
			}
			s.set(i, taskFinished, nil)
			return
		case errors.As(err, new(*backoff.PermanentError)):
			log.Error("stopped for good; fix the cause and restart", "error", err)
			s.set(i, taskFailed, err)
			return
		case time.Since(began) > longestRestartPause:
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		log.Error("failed; retrying", "error", err, "after", pause.Round(time.Millisecond))
		s.set(i, taskRetrying, err)
		select {
		case <-time.After(pause):
			s.set(i, taskRunning, nil)
		case <-ctx.Done():
			return
		}
	}
}

func attempt(ctx context.Context, run task, log *slog.Logger) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Error("panicked", "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return run(ctx)
}

func (s *supervisor) set(i int, state taskState, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := &s.statuses[i]
	status.state, status.since = state, time.Now()
	if err != nil {
		status.err = err
		status.failures++
	}
}
