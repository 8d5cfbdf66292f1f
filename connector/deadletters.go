package connector

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/status"
)

// DeadLetter is an event that a sink or a consumer gave up on, without its payload.
type DeadLetter = status.DeadLetter

// DeadLetters returns up to limit dead letters with event ids above after, in id order. name is a sink's
// id, or the name of a consumer that keeps its dead letters in the Runner's database. seen stands for all of
// its letters, for [Runner.DropSeenLetters].
func (r *Runner) DeadLetters(ctx context.Context, name string, after int64, limit int) (page []DeadLetter, seen consumer.SeenLetters, err error) {
	err = r.withLetters(ctx, name, func(ctx context.Context, store *consumer.Store) (err error) {
		seen, err = store.SeenLetters(ctx, name)
		if err != nil {
			return err
		}
		letters, err := store.DeadLetters(ctx, name, after, limit)
		for _, l := range letters {
			e := l.Event
			page = append(page, DeadLetter{
				EventID: e.ID, Time: e.Time, EntityType: e.EntityType, EntityID: e.EntityID, EventType: e.Type, TenantID: e.TenantID,
				Error: l.Error, Attempts: l.Attempts, FailedAt: l.FailedAt, Retry: l.Retry,
			})
		}
		return err
	})
	return page, seen, err
}

// ChangeDeadLetters marks the dead letter of an event for retry, or drops it. With an id of 0 it changes
// all of name's. It returns their number.
func (r *Runner) ChangeDeadLetters(ctx context.Context, name string, id int64, drop bool) (changed int64, err error) {
	err = r.withLetters(ctx, name, func(ctx context.Context, store *consumer.Store) (err error) {
		one, all := store.Retry, store.RetryAll
		if drop {
			one, all = store.Drop, store.DropAll
		}
		if id == 0 {
			changed, err = all(ctx, name)
			return err
		}
		err = one(ctx, name, id)
		if errors.Is(err, consumer.ErrNoDeadLetter) {
			return problem.New(http.StatusNotFound, "NO_SUCH_DEAD_LETTER", "%v", err)
		}
		if err == nil {
			changed = 1
		}
		return err
	})
	return changed, err
}

// DropSeenLetters drops the dead letters that seen stands for, and none that has come since. It returns their number.
func (r *Runner) DropSeenLetters(ctx context.Context, name string, seen consumer.SeenLetters) (dropped int64, err error) {
	err = r.withLetters(ctx, name, func(ctx context.Context, store *consumer.Store) (err error) {
		dropped, err = store.DropSeen(ctx, name, seen)
		return err
	})
	return dropped, err
}

// withLetters finds the store with a consumer's dead letters: the Runner's, or else a sink's own.
func (r *Runner) withLetters(ctx context.Context, name string, use func(context.Context, *consumer.Store) error) error {
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	store, _, err := r.states.attach(ctx)
	if err != nil {
		return err
	}
	counts, err := countLetters(ctx, store)
	if err != nil {
		return err
	}
	if _, local := counts[name]; local {
		return use(ctx, store)
	}
	k, err := r.sink(name)
	if err != nil {
		return problem.New(http.StatusNotFound, "NO_SUCH_CONSUMER", "%.64q is no sink of this server, and keeps no dead letters in the feed's database", name)
	}
	return forOperator(k.with(ctx, func(s *openSink) error { return use(ctx, s.config.DeadLetters) }))
}

// countLetters has an entry, which may be 0, for each consumer that keeps its dead letters in store. That may be nil.
func countLetters(ctx context.Context, store *consumer.Store) (map[string]int, error) {
	counts := map[string]int{}
	if store == nil {
		return counts, nil
	}
	checkpoints, err := store.Checkpoints(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range checkpoints {
		counts[c.Consumer] = 0
	}
	letters, err := store.CountDeadLetters(ctx)
	maps.Copy(counts, letters)
	return counts, err
}
