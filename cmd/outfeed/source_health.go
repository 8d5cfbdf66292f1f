package main

import (
	"slices"
	"time"
)

// sourceHealth returns the function by which a source that retries by itself shows its state: an error
// while it fails, and nil once it works again.
func (s *supervisor) sourceHealth(id string) func(error) {
	return func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.IndexFunc(s.statuses, func(t taskStatus) bool { return t.role == "source" && t.id == id })
		status, state := &s.statuses[i], taskRunning
		if err != nil {
			state, status.err = taskRetrying, err
			status.failures++
		}
		if status.state != state {
			status.state, status.since = state, time.Now()
		}
	}
}
