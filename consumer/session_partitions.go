package consumer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// storeEvery spaces the checkpoints of busy partitions.
	storeEvery = 200 * time.Millisecond
	// lastStoreTimeout bounds the checkpoint that is written after cancellation.
	lastStoreTimeout = 5 * time.Second
)

// inPartitions gives the sink each entity's events in order, and the finished prefix as its checkpoint.
func (s *session) inPartitions(ctx context.Context, in <-chan *response) error {
	w := newWindow(s.cfg.shard, s.traits.Partitions)
	working, stop := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	for partition := range s.traits.Partitions {
		workers.Go(func() { stop(s.work(working, w, partition)) })
	}
	err := s.dispatch(working, w, in)
	if working.Err() != nil {
		err = context.Cause(working)
	}
	stop(nil)
	workers.Wait()

	p := w.settle()
	marked := s.markAhead(w, p.to)
	if (marked || p.lastID > s.checkpoint().ID) && !errors.Is(err, ErrMoved) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastStoreTimeout)
		defer cancel()
		if err := s.apply(ctx, Batch{To: p.to}); err != nil && !errors.Is(err, ErrMoved) {
			s.cfg.Logger.WarnContext(ctx, "the last checkpoint was not stored, so some events will come again", "error", err)
		}
	}
	return err
}

// markAhead notes the partitions that have come beyond a last checkpoint, and reports whether any has.
func (s *session) markAhead(w *window, last Checkpoint) (marked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Another store may have no room for them.
	if s.replay || s.traits.Store == nil || s.traits.BareID || !last.Valid {
		return false
	}
	for partition, id := range w.handled {
		if id > last.ID {
			s.marks.add(partitionShard(w.shard, partition, len(w.handled)), id)
			marked = true
		}
	}
	return marked
}

// dispatch fills the window and stores its prefix, until in is closed and the window is empty.
func (s *session) dispatch(ctx context.Context, w *window, in <-chan *response) error {
	tick := time.NewTicker(storeEvery)
	defer tick.Stop()
	due := false
	for {
		p := w.settle()
		if p.to.Valid && (p.lastID > s.checkpoint().ID && (due || p.empty) || p.lastID <= s.checkpoint().ID && s.worthStoring(p.to)) {
			if err := s.retry(ctx, func() error { return s.apply(ctx, Batch{To: p.to}) }); err != nil {
				return err
			}
		}
		if in == nil && p.empty {
			return nil
		}
		room := in
		if due = false; p.full {
			room = nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
			due = true
		case <-w.progress:
		case resp, ok := <-room:
			if !ok {
				in = nil
				continue
			}
			w.add(resp)
			responses.Put(resp)
		}
	}
}

func (s *session) work(ctx context.Context, w *window, partition int) error {
	done := func(n int) { w.done(partition, n) }
	for {
		if events := w.next(partition, cmp.Or(s.traits.MaxBatch, responseEvents)); len(events) > 0 {
			if err := s.deliver(ctx, partition, events, nil, done); err != nil {
				return err
			}
			continue
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.wake[partition]:
		}
	}
}
