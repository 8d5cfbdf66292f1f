package grpcpull

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/outfeed/outfeed/connector/internal/sourcedb"
)

// queueBytes is room for one batch to gather while another commits.
const queueBytes = 2 * sourcedb.BatchBytes

// queue carries a partition's pages from its receiver to its committer.
type queue struct {
	pages chan Page
	bytes *semaphore.Weighted
}

func newQueue(capacity int) *queue {
	return &queue{make(chan Page, capacity), semaphore.NewWeighted(queueBytes)}
}

// weight lets a page that is larger than the queue pass through it alone.
func (p Page) weight() int64 {
	size := len(p.Offset)
	for i := range p.Items {
		size += p.Items[i].Event.Size() + len(p.Items[i].Key)
	}
	return int64(min(size, queueBytes))
}

// put waits for room.
func (q *queue) put(ctx context.Context, p Page) error {
	if err := q.bytes.Acquire(ctx, p.weight()); err != nil {
		return err
	}
	select {
	case q.pages <- p:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *queue) close() { close(q.pages) }

// take waits for a page and joins it with those behind it. done frees their room. ok is false once
// the queue is closed and empty.
func (q *queue) take() (batch Page, done func(), ok bool) {
	var weight int64
	for behind := 0; ; behind-- {
		p, open := <-q.pages
		if !open {
			return batch, nil, false
		}
		if !ok {
			behind, ok = len(q.pages), true
		}
		batch.Items, batch.Offset = append(batch.Items, p.Items...), p.Offset
		if weight += p.weight(); behind == 0 || weight >= sourcedb.BatchBytes {
			return batch, func() { q.bytes.Release(weight) }, true
		}
	}
}

// rest empties a closed queue into batches.
func (q *queue) rest() []Page {
	var batches []Page
	for {
		batch, _, ok := q.take()
		if !ok {
			return batches
		}
		batches = append(batches, batch)
	}
}
