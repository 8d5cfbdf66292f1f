package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/outfeed/outfeed/store"
)

// Retention says how long the events of one entity type are kept.
type Retention = store.Retention

// Pruned counts the events that retention removes from one entity type.
type Pruned = store.Pruned

// policies are the retention in force.
type policies struct {
	list atomic.Pointer[[]Retention]
	// changed wakes the pruning.
	changed chan struct{}
}

func newPolicies(list []Retention) *policies {
	p := &policies{changed: make(chan struct{}, 1)}
	p.list.Store(&list)
	return p
}

func (p *policies) get() []Retention { return *p.list.Load() }

// period is the pause between two prunings.
func (p *policies) period() time.Duration {
	every := time.Minute
	for _, r := range p.get() {
		for _, age := range []time.Duration{r.CompactAfter, r.DeleteAfter} {
			if age > 0 {
				every = min(every, max(age, time.Second))
			}
		}
	}
	return every
}

// SetRetention replaces Config.Retention in this process. A running feed applies it at once, after a
// pruning that is under way. If a policy is invalid, nothing changes.
func (f *Feed) SetRetention(list []Retention) error {
	if err := checkRetention(list); err != nil {
		return err
	}
	list = slices.Clone(list)
	f.retention.list.Store(&list)
	f.pruners.share(list)
	select {
	case f.retention.changed <- struct{}{}:
	default:
	}
	return nil
}

func checkRetention(policies []Retention) error {
	for i, r := range policies {
		var problem string
		switch {
		case r.Type == "" || r.Type == "*":
			problem = "Type must name one entity type"
		case slices.ContainsFunc(policies[:i], func(o Retention) bool { return o.Type == r.Type }):
			problem = fmt.Sprintf("type %q has a policy already", r.Type)
		case r.CompactAfter < 0 || r.DeleteAfter < 0 || r.CompactAfter+r.DeleteAfter == 0:
			problem = "CompactAfter or DeleteAfter must be above 0, and neither below"
		default:
			continue
		}
		return fmt.Errorf("feed.Config.Retention[%d]: %s", i, problem)
	}
	return nil
}

// Prune applies Config.Retention now, in small batches. It is safe beside any number of running feeds.
// A type that fails does not stop the others.
func (f *Feed) Prune(ctx context.Context) ([]Pruned, error) {
	return f.prune(ctx, f.retention.get())
}

func (f *Feed) prune(ctx context.Context, list []Retention) ([]Pruned, error) {
	results, err := f.eachPolicy(ctx, list, f.store.Prune)
	f.metrics.prunedAll(ctx, results, err)
	return results, err
}

// Prunable counts what Prune would remove, and removes nothing.
func (f *Feed) Prunable(ctx context.Context) ([]Pruned, error) {
	return f.eachPolicy(ctx, f.retention.get(), f.store.Prunable)
}

func (f *Feed) eachPolicy(ctx context.Context, list []Retention, apply func(context.Context, Retention) (Pruned, error)) ([]Pruned, error) {
	if _, err := f.tail.sync(ctx); err != nil {
		return nil, err
	}
	var results []Pruned
	var errs []error
	for _, r := range list {
		// Another process may have tracked the type.
		t, err := f.trackedTable(ctx, r.Type, 0)
		if t != nil && dropsLiveEntities(r) {
			err = fmt.Errorf("type %q: %w", r.Type, errUncompacted)
		}
		result := Pruned{Type: r.Type}
		if err == nil {
			result, err = apply(ctx, r)
		}
		results, errs = append(results, result), append(errs, err)
	}
	return results, errors.Join(errs...)
}

func (f *Feed) keepPruning(ctx context.Context) {
	for {
		if len(f.retention.get()) > 0 {
			f.pruneAndLog(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-f.retention.changed:
		case <-time.After(f.retention.period()):
		}
	}
}

// roundTimeout only gets retention off a dead connection. The next round goes on from the last batch.
const roundTimeout = time.Hour

func (f *Feed) pruneAndLog(life context.Context) {
	ctx, cancel := context.WithTimeout(life, roundTimeout)
	defer cancel()
	var results []Pruned
	agreed, err := f.pruners.agree(ctx, f.retention.get())
	if err == nil {
		results, err = f.prune(ctx, agreed)
	}
	if err != nil && life.Err() == nil {
		f.log.ErrorContext(ctx, "retention failed; it will be tried again", "error", err)
	}
	for _, r := range results {
		if r.Compacted+r.Expired > 0 {
			f.log.DebugContext(ctx, "pruned events", "type", r.Type, "compacted", r.Compacted, "expired", r.Expired)
		}
	}
}
