package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// gap is what may have changed without an event. The zero value is none.
type gap struct {
	cause string
	// whole says that any row may have changed or vanished.
	whole bool
	// vanished says that rows may have gone.
	vanished bool
	// partitions holds the OIDs of those whose rows may be new or changed.
	partitions []int64
}

func wholeGap(format string, args ...any) gap {
	return gap{cause: fmt.Sprintf(format, args...), whole: true}
}

func (g *gap) exists() bool { return g.whole || g.vanished || len(g.partitions) > 0 }

func (g *gap) add(other gap) {
	g.cause = cmp.Or(g.cause, other.cause)
	g.whole = g.whole || other.whole
	g.vanished = g.vanished || other.vanished
	g.partitions = append(g.partitions, other.partitions...)
}

// The values of gaps.noted.
const (
	gapBroken  = "broken"
	gapCounted = "counted"
)

// noteGap replaces a type's gaps by one.
func (s *Store) noteGap(ctx context.Context, tx sqldb.Querier, entityType, noted string) error {
	if err := s.clearGaps(ctx, tx, entityType); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, s.db.Q(`insert into outfeed.gaps (entity_type, noted) values ($1, $2)`), entityType, noted)
	return err
}

func (s *Store) clearGaps(ctx context.Context, tx sqldb.Querier, entityType string) error {
	_, err := tx.ExecContext(ctx, s.db.Q(`delete from outfeed.gaps where entity_type = $1`), entityType)
	return err
}

// announce makes every process read the definitions again.
func (s *Store) announce(ctx context.Context, tx sqldb.Querier) error {
	_, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.feed set tracks = tracks + 1`))
	return err
}

// raiseGeneration follows announce. The count of all changes keeps rising when a type is untracked and
// tracked again, which a count of its own would not. A restore sets that count back, so the low bits are random.
func (s *Store) raiseGeneration(ctx context.Context, tx sqldb.Querier, entityType string) error {
	const raise = `update outfeed.tracks set generation = (select f.tracks << 31 from outfeed.feed f) + $2 where entity_type = $1`
	_, err := tx.ExecContext(ctx, s.db.Q(raise), entityType, int64(rand.Int32()))
	return err
}

// RestartBackfill begins a type's backfill again, unless one is running that will make good every gap.
// It can return ErrBusy.
func (s *Store) RestartBackfill(ctx context.Context, entityType string) (t Track, err error) {
	err = s.changeTracks(ctx, func(tx sqldb.Querier) error {
		if _, err := s.readTracked(ctx, tx, entityType); err != nil {
			return err
		}
		p, err := s.plan(ctx, tx, entityType, s.asStored)
		if err != nil {
			return err
		}
		// A finished backfill is a promise that the triggers must then keep.
		if p.lost != "" {
			return table.Problem(p.lostProblem())
		}
		if !p.idle() {
			if _, err := s.apply(ctx, tx, p); err != nil {
				return err
			}
		}
		t, err = s.readTracked(ctx, tx, entityType)
		if err != nil || t.Backfill.Status == BackfillRunning && t.Backfill.partitions == "" && !t.gap {
			return err
		}
		if err := s.announce(ctx, tx); err != nil {
			return err
		}
		if err := s.raiseGeneration(ctx, tx, entityType); err != nil {
			return err
		}
		_, err = s.beginBackfill(ctx, tx, t, gap{whole: true})
		return err
	})
	return t, err
}

// beginBackfill starts one that makes good g, and whatever t's running one was for. It reports false if
// there is nothing to do, because the type has neither rows nor events.
func (s *Store) beginBackfill(ctx context.Context, tx sqldb.Querier, t Track, g gap) (bool, error) {
	var needed bool
	query := s.db.Q(`select exists (select 1 from outfeed.events where entity_type = $1)
		or exists (select 1 from outfeed.pending where entity_type = $1)`) + " or exists (select 1 from " + t.Table.Quoted() + ")"
	if err := tx.QueryRowContext(ctx, query, t.Type).Scan(&needed); err != nil {
		return false, err
	}
	status := BackfillFinished
	if needed {
		status = BackfillRunning
	}
	rest, err := t.Backfill.unfinished()
	if err != nil {
		return false, err
	}
	g.add(rest)
	// A gap that a trigger records meanwhile must outlast a backfill that covers only a part.
	if g.whole {
		if err := s.clearGaps(ctx, tx, t.Type); err != nil {
			return false, err
		}
	}
	return needed, s.resetBackfill(ctx, tx, t.Type, status, g)
}

// unfinished returns what the backfill has yet to make good.
func (b Backfill) unfinished() (gap, error) {
	switch {
	case b.Status == BackfillFinished:
		return gap{}, nil
	case b.Status != BackfillRunning || b.partitions == "":
		return gap{whole: true}, nil
	}
	g := gap{vanished: b.checkUntil < 0 || b.checked < b.checkUntil}
	err := json.Unmarshal([]byte(b.partitions), &g.partitions)
	return g, err
}

func (s *Store) resetBackfill(ctx context.Context, tx sqldb.Querier, entityType string, status BackfillStatus, g gap) error {
	const reset = `update outfeed.tracks set backfill = $2, step = $3, revision = revision + 1,
			partitions = nullif(cast($4 as text), ''), check_until = nullif(cast($5 as bigint), -1),
			checked = 0, last_key = '', rows_done = 0, finished_at = 0
		where entity_type = $1`
	var partitions string
	var checkUntil int64
	if !g.whole {
		partitions = "[" + joinIDs(slices.Compact(slices.Sorted(slices.Values(g.partitions)))) + "]"
	}
	if g.whole || g.vanished {
		checkUntil = -1
	}
	_, err := tx.ExecContext(ctx, s.db.Q(reset), entityType, string(status), rand.Int64(), partitions, checkUntil)
	return err
}
