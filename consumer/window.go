package consumer

import (
	"math"
	"slices"
	"sync"

	"github.com/outfeed/outfeed/internal/shard"
)

// How far the other partitions may run ahead of the slowest.
const (
	windowEvents = 16384
	windowBytes  = 16 << 20
)

// window holds the events between the finished prefix and the newest response, queued by partition.
type window struct {
	// wake has a signal for each partition that may have work, and progress one that some was done.
	wake     []chan struct{}
	progress chan struct{}
	shard    shard.Shard

	mu sync.Mutex
	// An event stays at the front of its queue until it is handled.
	queues        [][]Event
	open          []openSpan
	events, bytes int
	// finished is the end of the last span that has left the window, and lastID its newest event so far.
	finished Checkpoint
	lastID   int64
	// handled is the last event of each partition that is.
	handled []int64
}

type openSpan struct {
	span
	firstID       int64
	events, bytes int
}

func newWindow(of shard.Shard, partitions int) *window {
	w := &window{shard: of, queues: make([][]Event, partitions), handled: make([]int64, partitions), progress: make(chan struct{}, 1)}
	for range partitions {
		w.wake = append(w.wake, make(chan struct{}, 1))
	}
	return w
}

// partitionOf divides a shard so that each of its partitions is a shard too, which a mark can name.
func partitionOf(e *Event, of shard.Shard, partitions int) int {
	count := max(1, of.Count)
	return shard.Of(shard.Hash(e.EntityType, e.EntityID), count*partitions).Index / count
}

func partitionShard(of shard.Shard, partition, partitions int) shard.Shard {
	count := max(1, of.Count)
	return shard.Shard{Index: of.Index + count*partition, Count: count * partitions}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// add queues a response's events, which it copies.
func (w *window) add(resp *response) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A heartbeat counts as an event, so that those behind a blocked partition are bounded too.
	s := openSpan{span: resp.span, events: max(1, len(resp.events)), bytes: resp.bytes}
	if len(resp.events) > 0 {
		s.firstID = resp.events[0].ID
	}
	w.open = append(w.open, s)
	w.events, w.bytes = w.events+s.events, w.bytes+s.bytes
	for i := range resp.events {
		p := partitionOf(&resp.events[i], w.shard, len(w.queues))
		w.queues[p] = append(w.queues[p], resp.events[i])
		signal(w.wake[p])
	}
}

// next returns the first events of a partition's queue, within one response's bounds of size.
func (w *window) next(partition, most int) []Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := w.queues[partition]
	n, bytes := 0, 0
	for ; n < min(most, len(queue)); n++ {
		if bytes += len(queue[n].Payload) + len(queue[n].State.JSON); n > 0 && bytes > 1<<20 {
			break
		}
	}
	return slices.Clip(queue[:n])
}

// done removes the first n events of a partition's queue.
func (w *window) done(partition, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handled[partition] = w.queues[partition][n-1].ID
	clear(w.queues[partition][:n])
	w.queues[partition] = w.queues[partition][n:]
	signal(w.progress)
}

// prefix is what a window has finished.
type prefix struct {
	// to is the checkpoint below which nothing is unhandled. It is not valid before the first response.
	to Checkpoint
	// lastID is above the stored checkpoint if events, not just heartbeats, lie between the two.
	lastID      int64
	empty, full bool
}

// settle drops the spans that are wholly handled.
func (w *window) settle() prefix {
	w.mu.Lock()
	defer w.mu.Unlock()
	unhandled := int64(math.MaxInt64)
	for _, queue := range w.queues {
		if len(queue) > 0 {
			unhandled = min(unhandled, queue[0].ID)
		}
	}
	for len(w.open) > 0 && w.open[0].lastID < unhandled {
		s := w.open[0]
		w.open = w.open[1:]
		w.events, w.bytes = w.events-s.events, w.bytes-s.bytes
		w.finished, w.lastID = s.end(), max(w.lastID, s.lastID)
	}
	p := prefix{to: w.finished, lastID: w.lastID, empty: len(w.open) == 0, full: w.events >= windowEvents || w.bytes >= windowBytes}
	if !p.empty && w.open[0].firstID < unhandled {
		p.to, p.lastID = w.open[0].at(unhandled-1), unhandled-1
	}
	return p
}
