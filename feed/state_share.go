package feed

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/state/table"
)

// The pauses between looks at a locked table.
const (
	firstLockPause = 5 * time.Millisecond
	lastLockPause  = 500 * time.Millisecond
)

// typeShare keeps the readers of one type's state out of the way of other types' readers.
type typeShare struct {
	// calls bounds the calls to the host's resolver, which may wait for anything.
	calls *semaphore.Weighted
	// While the table is locked, only the holder of lookout asks the database.
	locked  atomic.Bool
	lookout *semaphore.Weighted
}

// typeShares has an entry for each type whose table or resolver has been read.
type typeShares struct {
	mu     sync.Mutex
	byType map[string]*typeShare
}

func (f *Feed) shareOf(entityType string) *typeShare {
	shares := &f.typeShares
	shares.mu.Lock()
	defer shares.mu.Unlock()
	if shares.byType == nil {
		shares.byType = map[string]*typeShare{}
	}
	if shares.byType[entityType] == nil {
		shares.byType[entityType] = &typeShare{
			calls:   semaphore.NewWeighted(int64(f.config.ReplayConnections)),
			lookout: semaphore.NewWeighted(1),
		}
	}
	return shares.byType[entityType]
}

// readTable runs a read of a tracked table within the share of the pool for state. While the table is
// locked it waits outside that share, for up to readTimeout.
func (f *Feed) readTable(ctx context.Context, entityType string, read func(context.Context) error) error {
	share := f.shareOf(entityType)
	try := func() (locked bool, err error) {
		return shared(ctx, f.stateReads, func(ctx context.Context) (bool, error) {
			err := read(ctx)
			if errors.Is(err, table.ErrUnjudged) {
				f.checkDue.Store(true)
			}
			locked := errors.Is(err, table.ErrLocked)
			share.locked.Store(locked)
			if locked {
				return true, nil
			}
			return false, err
		})
	}
	if !share.locked.Load() {
		locked, err := try()
		if !locked {
			return err
		}
	}

	patience, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if share.lookout.Acquire(patience, 1) == nil {
		defer share.lookout.Release(1)
	}
	for wait := firstLockPause; patience.Err() == nil; wait = min(2*wait, lastLockPause) {
		locked, err := try()
		if !locked {
			return err
		}
		_ = pace.Sleep(patience, wait)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fault.ErrUnavailable.New("the state of type %q cannot be read: its table is locked", entityType)
}
