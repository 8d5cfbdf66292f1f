package ingest

import (
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
)

var (
	errFull     = status.Error(codes.ResourceExhausted, "the queue is full; retry with backoff")
	errShutdown = status.Error(codes.Unavailable, "the server is shutting down")
	errCommit   = status.Error(codes.Unavailable, "the commit failed, or its outcome is unknown")
)

// call is one RPC, as the queue sees it.
type call struct {
	// results gets the outcome of each queued message. It has room for all that can be outstanding.
	results chan error
	// failed keeps a stream's later messages out of the feed once one has failed. The queue's lock guards it.
	failed bool
}

type message struct {
	call  *call
	event feed.Event
	key   sourcedb.Key
}

// queue holds messages, in order of arrival, until the one committer takes them.
type queue struct {
	capacity int
	closed   chan struct{}

	mu         sync.Mutex
	changed    sync.Cond
	waiting    []message
	committing int
	closing    bool
}

func newQueue(capacity int) *queue {
	q := &queue{capacity: capacity, closed: make(chan struct{})}
	q.changed.L = &q.mu
	return q
}

// put queues a message, whose outcome will reach its call, or returns the status to refuse it with.
func (q *queue) put(m message) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case m.call.failed:
		return errCommit
	case q.closing:
		return errShutdown
	case len(q.waiting)+q.committing >= q.capacity:
		return errFull
	}
	q.waiting = append(q.waiting, m)
	q.changed.Signal()
	return nil
}

// take waits for the messages of the next commit. It returns none once the queue is closed.
func (q *queue) take() []message {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) == 0 && !q.closing {
		q.changed.Wait()
	}
	n := 0
	for size := 0; n < len(q.waiting) && size < sourcedb.BatchBytes; n++ {
		size += q.waiting[n].event.Size()
	}
	batch := q.waiting[:n]
	q.waiting, q.committing = append(make([]message, 0, len(q.waiting)), q.waiting[n:]...), n
	return batch
}

// finish answers a batch. If it failed, so do the queued messages that follow it in the same streams.
func (q *queue) finish(batch []message, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.committing = 0
	if ok {
		for i := range batch {
			batch[i].call.results <- nil
		}
		return
	}
	for _, m := range batch {
		m.call.failed = true
		m.call.results <- errCommit
	}
	var kept []message
	for _, m := range q.waiting {
		if m.call.failed {
			m.call.results <- errCommit
		} else {
			kept = append(kept, m)
		}
	}
	q.waiting = kept
}

// close fails the messages that wait, and all later ones. It leaves a commit under way alone.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range q.waiting {
		m.call.results <- errShutdown
	}
	q.waiting, q.closing = nil, true
	close(q.closed)
	q.changed.Signal()
}
