package grpcpull

import (
	"context"
	"sync"
)

// backlog is what a partition without offsets had received when it lost its lease, as it does in any
// outage of the database. Its server will not send that again, so it waits for the next term.
type backlog struct {
	// commits is the partition's count before the first batch, which may have committed without an answer.
	commits int64
	batches []Page
}

// backlogs is safe for concurrent use.
type backlogs struct {
	mu          sync.Mutex
	byPartition map[string]backlog
}

// keep notes the batches that p has not committed, unless an offset will bring them again.
func (b *backlogs) keep(p *partition, batches []Page) {
	if len(batches) == 0 || batches[len(batches)-1].Offset != "" {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.byPartition[p.name] = backlog{p.commits, batches}
}

// commit commits what was kept for p, unless another replica has appended newer events since.
func (b *backlogs) commit(ctx context.Context, p *partition) error {
	b.mu.Lock()
	kept, ok := b.byPartition[p.name]
	delete(b.byPartition, p.name)
	b.mu.Unlock()
	switch {
	case !ok:
		return nil
	case p.commits == kept.commits+1:
		kept.batches = kept.batches[1:]
	case p.commits != kept.commits:
		p.health.log.Error("dropped the responses that were queued when another replica took over", "partition", p.name)
		return nil
	}
	for i, batch := range kept.batches {
		if err := p.commit(ctx, batch); err != nil {
			b.keep(p, kept.batches[i:])
			return err
		}
	}
	return nil
}
