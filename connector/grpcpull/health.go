package grpcpull

import (
	"fmt"
	"log/slog"
	"sync"
)

// activity is something that a partition does and that can fail: its "call" or its "commit".
type activity struct{ partition, what string }

// health tells the log and the host what is failing.
type health struct {
	log    *slog.Logger
	notify func(error)

	mu      sync.Mutex
	failing map[activity]error
}

// set records the latest outcome of an activity. The log hears only of changes.
func (h *health) set(a activity, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.failing[a]
	if err == nil {
		if last != nil {
			delete(h.failing, a)
			h.log.Info("the "+a.what+" works again", "partition", a.partition)
			h.tell(h.anyFailure())
		}
		return
	}
	h.failing[a] = fmt.Errorf("partition %s: %w", a.partition, err)
	if last == nil || last.Error() != h.failing[a].Error() {
		h.log.Warn("the "+a.what+" failed; retrying", "partition", a.partition, "error", err)
	}
	h.tell(h.failing[a])
}

// rejected reports an item that was set aside, which leaves the source as healthy as it was.
func (h *health) rejected(partition string, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.log.Error("an event was rejected, and is kept in source_rejects", "partition", partition, "error", cause)
	h.tell(fmt.Errorf("partition %s: an event was rejected, and is kept in source_rejects: %w", partition, cause))
	h.tell(h.anyFailure())
}

// forget drops the failures of a partition that this replica no longer pulls.
func (h *health) forget(partition string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := len(h.failing)
	delete(h.failing, activity{partition, "call"})
	delete(h.failing, activity{partition, "commit"})
	if len(h.failing) < before {
		h.tell(h.anyFailure())
	}
}

func (h *health) anyFailure() error {
	for _, err := range h.failing {
		return err
	}
	return nil
}

func (h *health) tell(err error) {
	if h.notify != nil {
		h.notify(err)
	}
}
