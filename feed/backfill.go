package feed

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/store"
)

// Backfill is the progress of the "snapshot" events for a table's existing rows.
type Backfill = store.Backfill

// BackfillStatus says how far a backfill has come.
type BackfillStatus = store.BackfillStatus

// The statuses. One that was interrupted, or that no process has taken up yet, is running.
const (
	BackfillOff      = store.BackfillOff
	BackfillRunning  = store.BackfillRunning
	BackfillFinished = store.BackfillFinished
)

// Backfill emits a "snapshot" event for each row of a tracked type, and before those a "deleted" event for
// each entity that vanished without one. It carries on a backfill that is running or was interrupted, and
// otherwise begins again. It returns when the backfill has finished, and needs no Run.
//
// Progress is kept in the database, and other processes may share the work. Live writes go on meanwhile,
// and no snapshot follows a newer change. If progress is not nil, the rows are counted first, and it is
// called between steps. Writes can take done past total.
func (f *Feed) Backfill(ctx context.Context, entityType string, progress func(done, total int64)) error {
	track, err := f.restartBackfill(ctx, entityType)
	var total int64
	if err == nil && progress != nil {
		total, err = track.Table.Count(ctx, f.pool)
	}
	var tip store.Tip
	for b := (Backfill{Status: BackfillRunning}); err == nil && b.Status == BackfillRunning; {
		err = f.retryBackfill(ctx, entityType, func() (err error) {
			b, err = f.backfillStep(ctx, entityType, &tip)
			return err
		})
		if err == nil && b.Status == BackfillOff {
			err = errTurnedOff
		} else if err == nil && progress != nil {
			progress(b.Rows, total)
		}
	}
	return err
}

// StartBackfill begins what [Feed.Backfill] does, and leaves the work to the processes that run the feed.
func (f *Feed) StartBackfill(ctx context.Context, entityType string) error {
	_, err := f.restartBackfill(ctx, entityType)
	return err
}

func (f *Feed) restartBackfill(ctx context.Context, entityType string) (track store.Track, err error) {
	if err := checkType(entityType); err != nil {
		return track, err
	}
	err = f.retryBackfill(ctx, entityType, func() (err error) {
		track, err = f.store.RestartBackfill(ctx, entityType)
		return err
	})
	return track, err
}

// retryBackfill is whileBusy for a backfill's work.
func (f *Feed) retryBackfill(ctx context.Context, entityType string, op func() error) error {
	return f.whileBusy(ctx, entityType, func() error {
		err := op()
		if errors.Is(err, store.ErrBusy) {
			// A pattern may have yet to look at a change to the table.
			return cmp.Or(f.followPatterns(ctx, false), err)
		}
		return err
	})
}

var errTurnedOff = errors.New("the backfill was stopped by a new definition that has it turned off")

// backfillStep returns the progress before the step.
func (f *Feed) backfillStep(ctx context.Context, entityType string, tip *store.Tip) (Backfill, error) {
	// A step runs a pass, with a lock on the host's table and for only as long as its caller stays.
	// So the feed's own pass takes any backlog first.
	if _, err := f.tail.sync(ctx); err != nil {
		return Backfill{}, err
	}
	began := time.Now()
	t, err := f.store.BackfillStep(ctx, entityType, tip)
	if err == nil {
		_ = pace.Sleep(ctx, dialects[f.db.Name()].restAfter(time.Since(began))) // the next step sees that ctx has ended
	}
	return t.Backfill, err
}
