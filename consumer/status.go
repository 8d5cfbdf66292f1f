package consumer

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfeed/outfeed/internal/ids"
)

// Status is what a running consumer is doing. An idle one is Connected with no Err, a disconnected one
// has a ConnErr, and a stuck one has an Err.
type Status struct {
	// Checkpoint is the id of the stored checkpoint. In a Replay it is how far the replay has come.
	Checkpoint int64
	// Head is the feed's highest id when the producer last told it.
	Head int64
	// Connected says that a subscription is open.
	Connected bool
	// ConnErr is why the last subscription failed, until another one opens.
	ConnErr error
	// Err is the failure that has blocked the sink for longest, or the one that ended Run. It holds an
	// [*EventError] if an event is the cause.
	Err error
	// Attempts counts the failures in a row behind Err, and Since is the time of the first.
	Attempts int
	Since    time.Time
	// Warning names the entity types in the filter that the producer does not know, as after a misspelling.
	Warning string

	skips *ids.Skips // a pointer, so that statuses can be compared
}

// Count returns how many ids lie above after and up to until, without those that the producer has
// skipped. Use it in place of a subtraction. The published EventService does not tell its skips.
func (s Status) Count(after, until int64) int64 { return countIDs(s.skips, after, until) }

func countIDs(skips *ids.Skips, after, until int64) int64 {
	if skips == nil {
		return max(0, until-after)
	}
	return max(0, skips.Count(after, until))
}

// reporter keeps the status for the goroutines of one loop.
type reporter struct {
	cfg     *Config
	mu      sync.Mutex
	status  Status
	blocked map[*retrier]failure
	skips   atomic.Pointer[ids.Skips] // as the last subscription was told
	// loaded says that status has the checkpoint. unannounced is a failure that the producer has not been
	// told of, which may be over by the next report.
	loaded      bool
	unannounced error
}

type failure struct {
	err      error
	attempts int
	since    time.Time
}

func (r *reporter) update(change func(*Status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
	r.status.skips = r.skips.Load()
	if r.cfg.Observe != nil {
		r.cfg.Observe(r.status)
	}
}

// block records what holds up one retrier, or with the zero value that nothing does.
func (r *reporter) block(who *retrier, f failure) {
	r.update(func(s *Status) {
		if r.blocked[who] = f; f.err == nil {
			delete(r.blocked, who)
		}
		r.unannounced = cmp.Or(f.err, r.unannounced)
		var oldest failure
		for _, f := range r.blocked {
			if oldest.err == nil || f.since.Before(oldest.since) {
				oldest = f
			}
		}
		s.Err, s.Attempts, s.Since = oldest.err, oldest.attempts, oldest.since
	})
}
