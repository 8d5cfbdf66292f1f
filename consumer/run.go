package consumer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/pace"
)

// Run sends the feed's events to sink, from its checkpoint on, until ctx is cancelled; then it returns nil.
//
// It outlasts the producer's and the sink's failures: it reconnects, and retries a failing event for as
// long as it fails, unless dead letters are on. It returns an error only where waiting cannot help: a
// bad Config, a checkpoint or a token that the producer refuses ([ErrRewound] and the like), a
// checkpoint that is for something else ([ErrOtherPurpose]), or a [Permanent] error from the sink.
//
// Copies with one name share a lease in the sink's store, or else in [Config.DeadLetters]: one delivers, and
// the others stand by or, with [Config.Shards], take their share.
//
// Run also reports its checkpoint and last error to the producer, for its operators. That is best
// effort, and never holds up an event.
//
// conn stays the caller's. Make it with [Dial]: any other connection works, but only its own keepalive
// can take it off a TCP connection that has gone silent.
func Run(ctx context.Context, conn grpc.ClientConnInterface, cfg Config, sink Sink) error {
	var letters atomic.Pointer[Store]
	l, err := newLoop(conn, cfg, sink)
	if err == nil {
		reported, stop := l.cfg.filter(), l.startReports(ctx, conn)
		defer func() { stop() }()
		defer l.watchMetrics(ctx, letters.Load)()
		// A stream of reports names its filter once, and the sink may have completed it.
		if err = l.open(ctx); err == nil && !proto.Equal(reported, l.cfg.filter()) {
			stop()
			stop = l.startReports(ctx, conn)
		}
	}
	if err == nil {
		letters.Store(l.cfg.DeadLetters)
		defer l.watchTypes(ctx)()
		defer l.joinLookout()()
		err = l.share(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return l.stopped(cfg.Name, err)
}

// Replay sends a range of history to sink, and neither reads nor moves its checkpoint, so it may run
// beside the consumer's Run. It retries as Run does. It returns nil once the whole range is handled,
// and ctx's cause if it is cancelled before.
func Replay(ctx context.Context, conn grpc.ClientConnInterface, cfg Config, bounds Range, sink Sink) error {
	if err := bounds.check(); err != nil {
		return err
	}
	l, err := newLoop(conn, cfg, sink)
	if err == nil {
		err = l.open(ctx)
	}
	if err == nil {
		defer l.watchTypes(ctx)()
		s := &session{loop: l, replay: true, replayID: rand.Text(), stored: Checkpoint{ID: bounds.After, Valid: bounds.After > 0}}
		err = s.run(ctx, newReader(l.reporter, conn, s.stored, bounds))
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return l.stopped(cfg.Name, err)
}

// loop is an opened sink with its configuration.
type loop struct {
	*reporter
	conn    grpc.ClientConnInterface
	sink    Sink
	traits  Traits
	purpose purpose
	lookout *lookout // nil for most

	telemetry *telemetry

	// lease is the one that this copy delivers under, and term ends with it. Both are nil without one.
	lease *lease.Lease
	term  context.Context
}

const maxPartitions = 1024

func newLoop(conn grpc.ClientConnInterface, cfg Config, sink Sink) (*loop, error) {
	cfg, err := cfg.withDefaults()
	l := &loop{reporter: &reporter{cfg: &cfg, blocked: map[*retrier]failure{}}, conn: conn, sink: sink}
	if err != nil {
		return l, err
	}
	if conn == nil || sink == nil {
		return l, errors.New("the connection or the sink is nil")
	}
	l.telemetry, err = newTelemetry(l.cfg)
	return l, err
}

func (l *loop) open(ctx context.Context) error {
	cfg := l.cfg
	err := l.retry(ctx, func() (err error) {
		l.traits, err = l.sink.Open(ctx, cfg.Name)
		return err
	})
	if err == nil && l.traits.Configure != nil {
		err = l.traits.Configure(cfg)
	}
	cfg.State = cfg.State || l.traits.State
	cfg.stateAcrossTenants = l.traits.StateAcrossTenants
	l.purpose = purposeOf(cfg, l.traits.Target)
	cfg.DeadLetters = cmp.Or(cfg.DeadLetters, l.traits.Store)
	switch t := l.traits; {
	case err != nil:
		return err
	case t.Partitions < 0 || t.Partitions > maxPartitions:
		return fmt.Errorf("the sink has %d partitions; the limit is %d", t.Partitions, maxPartitions)
	case t.MaxBatch < 0:
		return fmt.Errorf("the sink's MaxBatch is %d; it cannot be negative", t.MaxBatch)
	case t.MaxTransaction < 0 || t.MaxTransaction > 0 && t.Partitions > 0:
		return fmt.Errorf("the sink's MaxTransaction is %d; it cannot be negative, and does not go with partitions", t.MaxTransaction)
	case t.Resync && t.Partitions > 0:
		return errors.New("a sink with partitions cannot resync")
	case cfg.Shards > 1 && t.Resync:
		return fmt.Errorf("Config.Shards is %d, but a mirror cannot be split, nor any sink that resyncs; leave it out", cfg.Shards)
	case cfg.Shards > 1 && (t.Store == nil || t.BareID):
		return fmt.Errorf("Config.Shards is %d, but this sink cannot be split: its checkpoint is not in a consumer.Store", cfg.Shards)
	case cfg.DeadLetterAfter > 0 && cfg.DeadLetters == nil:
		return errors.New("dead letters are on, but this sink has no store for them: set Config.DeadLetters")
	}
	return nil
}

// follow runs one session after another, each from the stored checkpoint.
func (l *loop) follow(ctx context.Context) error {
	for started := false; ; {
		s := &session{loop: l}
		err := l.retry(ctx, func() (err error) {
			if err := l.claim(ctx); err != nil {
				return err
			}
			s.stored, err = l.load(ctx)
			return err
		})
		if errors.Is(err, ErrMoved) { // Another copy has begun the same resync.
			continue
		}
		if err != nil {
			return err
		}
		if l.cfg.shard.Count > 0 && !s.stored.Valid {
			return errRecounted
		}
		l.update(func(status *Status) { status.Checkpoint, l.loaded = s.stored.ID, true })
		from, ahead, err := splitMarks(s.stored)
		if err != nil {
			return err
		}
		s.marks = ahead
		from.Valid = from.Valid || started // a sink that loses its checkpoint must repeat events, not skip to now
		r := newReader(l.reporter, l.conn, from, Range{Follow: true})
		r.handled = s.marks.coverage()
		err = s.run(ctx, r)
		started = started || s.stored.Valid

		// A sink's own error may wrap these too, but says nothing about this checkpoint.
		refused := r.refused && errors.Is(err, r.err)
		lost := refused && (errors.Is(err, ErrRewound) || errors.Is(err, ErrExpired))
		switch {
		case ctx.Err() != nil:
			return err
		case errors.Is(err, ErrMoved):
		case lost && !l.traits.BareID && r.at.ID > s.stored.ID:
			// Heartbeats had taken the reader beyond the checkpoint, which may itself be sound.
			continue
		case lost && l.traits.Resync:
			l.cfg.Logger.WarnContext(ctx, "resyncing from the start of the feed", "error", err)
			err = l.retry(ctx, func() error { return s.apply(ctx, Batch{To: Checkpoint{Valid: true}, Restart: true}) })
			if err != nil && !errors.Is(err, ErrMoved) {
				return err
			}
		case refused && s.stored.Valid:
			return fmt.Errorf("resuming after id %d: %w", s.stored.ID, err)
		default:
			return err
		}
		if errors.Is(err, ErrMoved) {
			l.cfg.Logger.InfoContext(ctx, "following the checkpoint, which a reset or another copy has moved")
		}
		// The pause lets one of two competing copies get ahead.
		if err := pace.Sleep(ctx, min(l.cfg.MaxBackoff, 250*time.Millisecond)); err != nil {
			return err
		}
	}
}

// stopped reports the error that ends a loop, if there is one.
func (l *loop) stopped(name string, err error) error {
	if err == nil {
		return nil
	}
	l.update(func(s *Status) { s.Err, s.Attempts, s.Since = err, 1, time.Now() })
	return fmt.Errorf("consumer %q: %w", name, err)
}
