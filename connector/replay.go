package connector

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/problem"
)

// A replay's progress is stored, and its cancellation noticed, at this interval.
const saveReplayEvery = 500 * time.Millisecond

// Replay stores a request to send a range of history to a sink again, beside its live events and without
// moving its checkpoint. An until of 0 is the head. One of the running replicas sends it, and another goes
// on from its position if that one stops. A sink has one replay at a time, which Status shows.
func (r *Runner) Replay(ctx context.Context, id string, from Start, until int64) error {
	k, err := r.sink(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	replay, err := k.planReplay(ctx, from, until)
	if err != nil {
		return forOperator(err)
	}
	if _, err := r.states.open(ctx); err != nil {
		return err
	}
	begun, err := r.states.beginReplay(ctx, id, replay)
	if err != nil {
		return err
	}
	if !begun {
		return problem.New(http.StatusConflict, "REPLAY_RUNNING", "sink %q is in a replay already; wait for it, or cancel it", id)
	}
	k.wakeReplays()
	return nil
}

// CancelReplay ends a sink's replay within a second, whichever replica sends it.
func (r *Runner) CancelReplay(ctx context.Context, id string) error {
	if _, err := r.sink(id); err != nil {
		return err
	}
	if _, err := r.states.open(ctx); err != nil {
		return err
	}
	cancelled, err := r.states.cancelReplay(ctx, id)
	if err == nil && !cancelled {
		return problem.New(http.StatusConflict, "NO_REPLAY", "sink %q is in no replay", id)
	}
	return err
}

// ReplayHere is Replay for a tool: it sends the range in this call, stores nothing of it, and needs no
// running replica. It retries a failing event until ctx ends. It is an error if the sink rejects every event.
// observe may be nil.
func (r *Runner) ReplayHere(ctx context.Context, id string, from Start, until int64, observe func(Replay)) (Replay, error) {
	k, err := r.sink(id)
	if err != nil {
		return Replay{}, err
	}
	replay, err := k.planReplay(ctx, from, until)
	if err != nil {
		return Replay{}, err
	}
	t := &tally{replay: replay, notify: observe}
	err = k.with(ctx, func(s *openSink) error { return t.send(ctx, s) })
	t.end(ctx, err)
	switch {
	case err != nil && ctx.Err() != nil:
		t.replay.State = ReplayCancelled
	case err != nil:
		t.replay.State = ReplayFailed
	case t.replay.State == ReplayFailed:
		err = errors.New(t.replay.Error)
	}
	return t.replay.describe(), err
}

// planReplay checks a range.
func (k *sink) planReplay(ctx context.Context, from Start, until int64) (storedReplay, error) {
	after, head, err := k.locate(ctx, from)
	if err != nil {
		return storedReplay{}, err
	}
	last := until
	if head != unknownHead {
		last = min(cmp.Or(until, head), head)
	}
	if last <= after && (head != unknownHead || until != 0) {
		return storedReplay{}, fault.ErrInvalid.New("the range is empty: it begins after id %d and ends with id %d", after, last)
	}
	replay := storedReplay{
		Token: rand.Text(), State: ReplayRunning, Began: time.Now().UnixMicro(),
		AskedAfter: from.After, AskedUntil: until, After: after, Until: last, Position: after,
	}
	if !from.Since.IsZero() {
		replay.AskedSince = max(1, from.Since.UnixMicro())
	}
	return replay, nil
}

// watchReplays finds, with one query for all sinks, the replays that another replica was asked for or has left.
func (r *Runner) watchReplays(ctx context.Context) {
	for pace.Sleep(ctx, time.Second) == nil {
		all := r.current.Load()
		if len(all.sinks) == 0 || r.states.store.Load() == nil {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, actionTimeout)
		ids, _ := r.states.replaying(limited) // The sinks report an outage.
		cancel()
		for _, id := range ids {
			w := all.byID[id]
			if w != nil && w.sink != nil {
				w.sink.wakeReplays()
			}
		}
	}
}

func (k *sink) wakeReplays() {
	select {
	case k.replayDue <- struct{}{}:
	default:
	}
}

// serveReplays sends the sink's stored replays until ctx ends. They have a lease of their own, so that they
// go on while the sink's live delivery fails or is stopped.
func (k *sink) serveReplays(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.replayDue:
		}
		err := k.leases().Hold(ctx, k.spec.ID+"/replay", func(ctx context.Context, _ *lease.Lease) error { return k.resumeReplay(ctx) })
		if err != nil && ctx.Err() == nil {
			k.worker.log.Warn("cannot read or store a replay; retrying", "error", err)
		}
	}
}

// resumeReplay sends the stored replay from its position. If that is left running, watchReplays brings it back.
func (k *sink) resumeReplay(ctx context.Context) error {
	states, id := k.runner.states, k.spec.ID
	state, err := states.load(ctx, id)
	if err != nil || state.Replay.State != ReplayRunning {
		return err
	}
	t := &tally{replay: state.Replay}
	sending, cancel := context.WithCancel(ctx)
	defer cancel()
	var saving sync.WaitGroup
	saving.Go(func() {
		for pace.Sleep(sending, saveReplayEvery) == nil {
			running, _ := states.saveReplay(ctx, id, t.now()) // If this fails, the next round tries again.
			if !running {
				cancel()
			}
		}
	})
	err = k.worker.recovering(func() error {
		return k.with(sending, func(s *openSink) error { return t.send(sending, s) })
	})
	t.end(sending, err)
	cancel()
	saving.Wait()

	last, done := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
	defer done()
	replay := t.now()
	running, err := states.saveReplay(last, id, replay)
	if !running {
		replay.State = ReplayCancelled
	}
	if replay.State != ReplayRunning {
		k.worker.log.Info("a replay has ended", "state", replay.State, "position", replay.Position, "until", replay.Until,
			"delivered", replay.Delivered, "rejected", replay.Rejected, "error", replay.Error)
	}
	return err
}

// tally is a sink that counts what a replay gets through another. It counts an event once the position has
// passed it, so that the counts stay exact when a replay is resumed.
type tally struct {
	consumer.Sink
	notify func(Replay)
	// sent says that the sink has opened, after which consumer.Replay retries whatever can pass.
	sent bool

	mu     sync.Mutex
	replay storedReplay
	// taken says, of each event beyond the position that the sink has answered for, whether it took it.
	taken map[int64]bool
}

func (t *tally) now() storedReplay {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.replay
}

func (t *tally) send(ctx context.Context, s *openSink) error {
	t.Sink, t.sent, t.taken = s, true, map[int64]bool{}
	config := s.config
	config.Observe = t.observe
	r := t.now()
	asked := consumer.Range{After: r.AskedAfter, Until: r.AskedUntil}
	if r.AskedSince != 0 {
		asked.Since = time.UnixMicro(r.AskedSince)
	}
	if r.Position == r.After {
		return consumer.Replay(ctx, s.conn, config, asked, t)
	}
	if r.AskedUntil > 0 && r.Position >= r.AskedUntil {
		return nil
	}
	rest := asked
	rest.After = r.Position
	err := consumer.Replay(ctx, s.conn, config, rest, t)
	if !errors.Is(err, consumer.ErrExpired) || asked.After != 0 {
		return err
	}
	// Below a floor, a read can begin only at the oldest event kept.
	t.mu.Lock()
	t.replay.Position, t.replay.Delivered, t.replay.Rejected = r.After, 0, 0
	clear(t.taken)
	t.mu.Unlock()
	return consumer.Replay(ctx, s.conn, config, asked, t)
}

// Apply gives every batch the stored replay's token, by which a target drops what a resumed one repeats.
func (t *tally) Apply(ctx context.Context, b consumer.Batch) error {
	b.Replay = t.now().Token
	err := t.Sink.Apply(ctx, b)
	blamed, rejected := errors.AsType[*consumer.EventError](err)
	if err != nil && !rejected {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range b.Events {
		if rejected && e.ID == blamed.Event.ID {
			t.taken[e.ID] = false
			break
		}
		t.taken[e.ID] = true
	}
	return err
}

func (t *tally) observe(s consumer.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &t.replay
	t.advance(s.Checkpoint)
	if s.Head > 0 { // The producer has answered, and told its skips.
		r.Done, r.Total = s.Count(r.After, r.Position), s.Count(r.After, r.Until)
	}
	t.replay.Error = errorText(cmp.Or(s.Err, s.ConnErr))
	if t.notify != nil {
		t.notify(t.replay.describe())
	}
}

func (t *tally) advance(position int64) {
	if position <= t.replay.Position {
		return
	}
	t.replay.Position = position
	if t.replay.Until > 0 { // Without a bound, it ends at the head that it finds when it is sent.
		t.replay.Until = max(t.replay.Until, position)
	}
	for id, taken := range t.taken {
		switch {
		case id > position:
			continue
		case taken:
			t.replay.Delivered++
		default:
			t.replay.Rejected++
		}
		delete(t.taken, id)
	}
}

// end records how sending ended. The replay stays running if it was interrupted, or its target is away.
func (t *tally) end(ctx context.Context, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err == nil:
		last := t.replay.Until
		for id := range t.taken {
			last = max(last, id)
		}
		t.advance(last)
		t.replay.State, t.replay.Done, t.replay.Error = ReplayFinished, t.replay.Total, ""
		if t.replay.Delivered == 0 && t.replay.Rejected > 0 {
			t.replay.State, t.replay.Error = ReplayFailed, "the sink rejected every event; its dead letters say why"
		}
	case ctx.Err() != nil:
	case t.sent || fault.IsPermanent(err):
		t.replay.State, t.replay.Error = ReplayFailed, errorText(err)
	default:
		t.replay.Error = errorText(err)
	}
}
