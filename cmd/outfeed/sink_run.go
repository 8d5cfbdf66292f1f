package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

// run is the sink's task. It delivers whenever this replica has the lease.
func (k *configuredSink) run(ctx context.Context) error {
	s := k.server
	db, err := sqldb.New(s.db, s.config.Schema)
	if err == nil {
		err = migrations.Consumer.Apply(ctx, s.db, s.config.Schema)
	}
	if err == nil {
		err = k.hold(ctx, lease.Table{DB: db, Name: "outfeed.sink_leases", Logger: k.log})
	}
	if err != nil && ctx.Err() == nil {
		k.set(sinkBlocked, err)
	}
	return err
}

// hold delivers under the lease, and ends if that is another sink's with the same id.
func (k *configuredSink) hold(ctx context.Context, leases lease.Table) error {
	// After a failure the sink stays blocked until it has opened, which can take a while.
	was, opening := k.status(), sinkRunning
	if was.state == sinkBlocked {
		opening = sinkBlocked
	}
	if was.state != sinkBlocked || !errors.Is(was.lastErr, consumer.ErrOtherPurpose) {
		k.set(sinkStandby, nil)
	}
	k.waiting.Store(true)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var both errgroup.Group
	both.Go(func() error {
		defer stop()
		return k.awaitRival(ctx)
	})
	err := leases.Hold(ctx, k.config.ID, func(ctx context.Context, _ *lease.Lease) error {
		k.waiting.Store(false)
		defer k.waiting.Store(true)
		k.set(opening, nil)
		defer k.set(sinkStandby, nil)
		return k.deliver(ctx)
	})
	stop()
	return cmp.Or(both.Wait(), err)
}

func (k *configuredSink) deliver(ctx context.Context) error {
	sink, err := k.open(ctx)
	if err != nil {
		return err
	}
	defer sink.release()
	if sink.ownStore {
		k.ownLetters.Store(sink.letters)
		defer k.ownLetters.Store(nil)
	}
	k.log.Info("this replica delivers")
	settings := k.settings(sink)
	settings.FromNow, settings.Observe = k.config.From.Start == config.StartNow, k.observe
	for {
		if k.refusal != nil {
			if err := k.awaitReset(ctx, sink, k.refusal); err != nil {
				return err
			}
			k.refusal = nil
		}
		err := consumer.Run(ctx, k.conn, settings, sink)
		if !checkpointRefused(err) {
			return err
		}
		// Trying again, here or on another replica, would be unsafe: a bare id looks
		// valid after a restore, and once the head has passed it. So the lease stays.
		k.log.Error("stopped until its checkpoint is reset", "error", err)
		k.refusal = &sinkRefusal{err: err, progress: k.status().progress}
	}
}

// sinkRefusal is a checkpoint that the feed has refused. It outlasts the lease,
// which any outage of the database ends.
type sinkRefusal struct {
	err      error
	progress consumer.Status
	// checkpoint is nil until it has been loaded.
	checkpoint *consumer.Checkpoint
}

func checkpointRefused(err error) bool {
	refusals := []error{consumer.ErrRewound, consumer.ErrExpired, consumer.ErrForeign, consumer.ErrBadCursor, consumer.ErrBeyondHead}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

// awaitReset returns once the sink's checkpoint has changed.
func (k *configuredSink) awaitReset(ctx context.Context, sink consumer.Sink, refusal *sinkRefusal) error {
	k.mu.Lock()
	k.current.progress = refusal.progress
	k.mu.Unlock()
	k.set(sinkStopped, refusal.err)
	for {
		stored, err := sink.Load(ctx, k.config.ID)
		switch {
		case err != nil: // The target is away, which changes nothing.
		case refusal.checkpoint == nil && stored.ID == refusal.progress.Checkpoint:
			refusal.checkpoint = &stored
		case refusal.checkpoint == nil || stored != *refusal.checkpoint:
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

func (k *configuredSink) settings(sink *openSink) consumer.Config {
	from := k.config.From
	settings := consumer.Config{
		Name: k.config.ID, Types: from.Types, EventTypes: from.EventTypes, Tenants: from.Tenants, Service: from.Service,
		DeadLetters: sink.letters, Logger: k.log,
		MeterProvider: k.server.telemetry.meters, TracerProvider: k.server.telemetry.tracers,
	}
	if k.config.DeadLetters {
		settings.DeadLetterAfter = deadLetterAfter
	}
	return settings
}

// openSink is a kind's sink behind the configured renaming.
type openSink struct {
	consumer.Sink
	rename map[string]string
	// letters is the store of the sink's checkpoint if ownStore, and else that in the feed's database.
	letters  *consumer.Store
	ownStore bool
	release  func()
	// fresh is the answer of the first Open, until a Run or a Replay has taken it.
	fresh *consumer.Traits
}

// open builds a new sink and opens it. The caller calls release.
func (k *configuredSink) open(ctx context.Context) (*openSink, error) {
	built, release, err := k.build(ctx)
	if err != nil {
		return nil, err
	}
	if release == nil {
		release = func() {}
	}
	traits, err := built.Open(ctx, k.config.ID)
	sink := &openSink{Sink: built, rename: k.config.Rename, letters: traits.Store, ownStore: traits.Store != nil, release: release, fresh: &traits}
	if err == nil && !sink.ownStore {
		sink.letters, err = consumer.OpenStore(ctx, k.server.db, k.server.config.Schema)
	}
	if err != nil {
		release()
		return nil, err
	}
	return sink, nil
}

// Open spares a sink that has just been opened the same work again.
func (s *openSink) Open(ctx context.Context, name string) (consumer.Traits, error) {
	if s.fresh == nil {
		return s.Sink.Open(ctx, name)
	}
	traits := *s.fresh
	s.fresh = nil
	return traits, nil
}

// Apply renames copies, so that a retry and a dead letter keep the feed's own names.
func (s *openSink) Apply(ctx context.Context, b consumer.Batch) error {
	if len(s.rename) > 0 {
		b.Events = slices.Clone(b.Events)
		for i, e := range b.Events {
			if name, ok := s.rename[e.EntityType+"."+e.Type]; ok {
				b.Events[i].Type = name
			} else if name, ok := s.rename[e.Type]; ok {
				b.Events[i].Type = name
			}
		}
	}
	return s.Sink.Apply(ctx, b)
}
