package connector

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/status"
)

const countLettersEvery = 5 * time.Second

func (k *sink) leases() lease.Table {
	return lease.Table{DB: k.runner.db, Name: "outfeed.sink_leases", Logger: k.worker.log}
}

// run delivers whenever this replica has the consumer's lease, or its share of the shards.
func (k *sink) run(ctx context.Context) error {
	if _, err := k.runner.states.open(ctx); err != nil {
		return err
	}
	return k.with(ctx, func(s *openSink) error { return k.deliver(ctx, s) })
}

func (k *sink) deliver(ctx context.Context, s *openSink) error {
	var counting sync.WaitGroup
	defer counting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.ownStore {
		counting.Go(func() { k.countLetters(ctx, s.config.DeadLetters) })
	}
	for {
		if err := k.awaitMove(ctx, s); err != nil {
			return err
		}
		watch := k.watchProgress()
		config := s.config
		config.FromNow, config.Observe = k.spec.From.Start == StartNow, watch.observe
		config.Shards = k.spec.Shards
		err := consumer.Run(ctx, s.conn, config, s)
		if !checkpointRefused(err) {
			return err
		}
		k.worker.log.Error("stopped until its checkpoint is reset", "error", err)
		k.worker.show(status.Signs{Stopped: true}, err)
		k.unstored = newStop(ctx, s, watch.checkpoint, err)
	}
}

func checkpointRefused(err error) bool {
	refusals := []error{consumer.ErrRewound, consumer.ErrExpired, consumer.ErrForeign, consumer.ErrBadCursor, consumer.ErrBeyondHead}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

// newStop describes the checkpoint that the feed has refused.
func newStop(ctx context.Context, s *openSink, id int64, cause error) *stop {
	refused := &stop{Checkpoint: id, Error: errorText(cause), At: time.Now().UnixMicro()}
	stored, err := s.Load(ctx, s.config.Name)
	if err == nil && stored.ID == id {
		refused.Cursor = &stored.Cursor
	}
	return refused
}

// awaitMove returns once the sink has no stop, or another checkpoint than the one that was refused. To try
// that one again, here or on another replica, would be unsafe: a bare id looks valid once the head has passed it.
func (k *sink) awaitMove(ctx context.Context, s *openSink) error {
	if err := k.storeStop(ctx); err != nil {
		return err
	}
	for shown := false; ; shown = true {
		state, err := k.runner.states.load(ctx, k.spec.ID)
		if err != nil {
			return err
		}
		if !state.stopped() {
			if shown {
				k.worker.show(status.Signs{}, nil)
			}
			return nil
		}
		if !shown {
			k.worker.show(status.Signs{Stopped: true}, nil)
			k.worker.amend(state.Stop.describe)
		}
		// An error means that the target is away, which changes nothing.
		stored, err := s.Load(ctx, k.spec.ID)
		if err == nil && !state.Stop.holdsAt(stored) {
			err = k.runner.states.setStop(ctx, k.spec.ID, stop{})
		} else {
			err = pace.Sleep(ctx, time.Second)
		}
		if err != nil {
			return err
		}
	}
}

// storeStop writes a stop even if the sink is being shut down.
func (k *sink) storeStop(ctx context.Context) error {
	if k.unstored == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
	defer cancel()
	err := k.runner.states.setStop(ctx, k.spec.ID, *k.unstored)
	if err == nil {
		k.unstored = nil
	}
	return err
}

// progress turns the statuses of one consumer.Run into signs.
type progress struct {
	worker *worker
	// recovering says that the last run failed, which stays in view until this one has got somewhere.
	recovering bool
	connected  bool
	checkpoint int64
}

func (k *sink) watchProgress() *progress {
	w := k.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.signs.Failing {
		w.showLocked(status.Signs{Standby: true}, nil)
	}
	return &progress{worker: w, recovering: w.signs.Failing}
}

func (p *progress) observe(s consumer.Status) {
	w := p.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	moved := p.connected && s.Checkpoint != p.checkpoint
	if moved || s.Standby || s.Connected && s.Checkpoint >= s.Head || s.ConnErr != nil || s.Attempts > w.signs.Attempts {
		p.recovering = false
	}
	p.connected, p.checkpoint = p.connected || s.Connected, s.Checkpoint
	w.account.Warning = reporting.Clip(s.Warning)
	shown := &w.account.Copy
	if moved || s.Copy.Phase != shown.Phase || s.Copy.AsOf.Sub(shown.AsOf).Abs() >= status.AsOfStep {
		*shown = status.Copy{Phase: s.Copy.Phase, AsOf: s.Copy.AsOf}
	}
	if s.Head > 0 {
		w.account.Checkpoint, w.account.Head = s.Checkpoint, s.Head
	}
	signs := status.Signs{Failing: s.Err != nil, Attempts: s.Attempts, Disconnected: s.ConnErr != nil, Standby: s.Standby}
	if p.recovering {
		signs = w.signs
	}
	w.showLocked(signs, cmp.Or(s.Err, s.ConnErr))
}

// countLetters reports the dead letters in a sink's own database, which only the replicas that run it have open.
func (k *sink) countLetters(ctx context.Context, store *consumer.Store) {
	local, err := k.runner.states.open(ctx)
	if err == nil && *local == *store {
		return
	}
	for {
		counts, err := store.CountDeadLetters(ctx)
		if err == nil {
			k.worker.amend(func(c *Connector) { c.DeadLetters = int64(counts[k.spec.ID]) })
		}
		if pace.Sleep(ctx, countLettersEvery) != nil {
			return
		}
	}
}
