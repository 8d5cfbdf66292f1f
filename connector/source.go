package connector

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/status"
)

// source is the job of a [Source].
type source struct {
	worker *worker
	spec   Source
	kind   Description
	feed   *feed.Feed

	task        Task
	releaseTask func()
}

func (r *Runner) newSource(spec Source) (*worker, error) {
	if r.config.Feed == nil {
		return nil, errors.New("a source needs Config.Feed")
	}
	kind, err := FindKind(r.config.Kinds, SourceRole, spec.Kind)
	if err != nil {
		return nil, err
	}
	spec.Config, err = kind.complete(spec.Config)
	if err != nil {
		return nil, err
	}
	w := r.newWorker(SourceRole, spec.ID, spec.Kind)
	w.job = &source{worker: w, spec: spec, kind: kind, feed: r.config.Feed}
	return w, errors.Join(spec.Validate(), check.Failures(kind.CheckSource(spec)))
}

func (s *source) settings() any { return s.spec }

func (s *source) prepare(ctx context.Context) error {
	if s.task != nil {
		return nil
	}
	env := SourceEnv{ID: s.spec.ID, Feed: s.feed, Logger: s.worker.log, Health: s.health}
	task, release, err := s.kind.prepare(ctx, env, s.spec)
	if err != nil {
		return err
	}
	s.task, s.releaseTask = task, release
	if task == nil {
		return fault.Permanent(fmt.Errorf("the Prepare of kind %s returned neither a task nor an error", s.spec.Kind))
	}
	return nil
}

func (s *source) run(ctx context.Context) error {
	s.health(nil)
	return s.task(ctx)
}

func (s *source) health(err error) {
	w := s.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failures++
	}
	w.showLocked(status.Signs{Down: w.signs.Down, Failing: err != nil}, err)
}

func (s *source) release() {
	if s.releaseTask != nil {
		s.releaseTask()
	}
}
