package consumer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/shard"
	"github.com/outfeed/outfeed/internal/sqldb"
)

const (
	// keySeparator is in no consumer's name.
	keySeparator = "\t"
	// splitCursor and a count stand in a consumer's own row while its shards have the checkpoints. No producer
	// accepts that, so a copy that knows nothing of shards stops.
	splitCursor = "shards:"
)

// checkpointKey names a checkpoint's row, and its lease.
func checkpointKey(name string, s shard.Shard) string {
	if s.Count <= 1 {
		return name
	}
	return name + keySeparator + s.String()
}

// shardCount tells from a consumer's own row how many shards it has.
func shardCount(own Checkpoint) int {
	digits, split := strings.CutPrefix(own.Cursor, splitCursor)
	count, err := strconv.Atoi(digits)
	if !split || err != nil || count < 1 || count > shard.MaxCount {
		return 1
	}
	return count
}

// ofShards selects the rows of a consumer's shards.
func ofShards(name string) clause.Expr {
	return gorm.Expr("substr(consumer, 1, length(?)) = ?", name+keySeparator, name+keySeparator)
}

// layout is the checkpoint of each of a consumer's shards, of which there is at least one.
type layout []StoredCheckpoint

func layoutOf(name string, rows map[string]checkpointRow) (layout, error) {
	own, found := rows[name]
	if !found {
		return layout{{Consumer: name}}, nil
	}
	all := make(layout, shardCount(own.checkpoint()))
	for i := range all {
		s := shard.Shard{Index: i, Count: len(all)}
		row, found := rows[checkpointKey(name, s)]
		if !found {
			return nil, fmt.Errorf("shard %s of consumer %q has no checkpoint; reset the consumer's", s, name)
		}
		all[i] = StoredCheckpoint{Consumer: name, Checkpoint: row.checkpoint(), MovedAt: time.Time(row.MovedAt)}
	}
	return all, nil
}

func byKey(rows []checkpointRow) map[string]checkpointRow {
	all := make(map[string]checkpointRow, len(rows))
	for _, row := range rows {
		all[row.Consumer] = row
	}
	return all
}

func (s *Store) rowsOf(ctx context.Context, q sqldb.Querier, name string) (map[string]checkpointRow, error) {
	var rows []checkpointRow
	err := s.db.Find(ctx, q, checkpointsTable, func(db *gorm.DB) *gorm.DB {
		return db.Select("consumer, event_id, cursor").Where("consumer = ? or ?", name, ofShards(name)).Find(&rows)
	})
	if err != nil {
		return nil, fmt.Errorf("reading the checkpoint: %w", err)
	}
	return byKey(rows), nil
}

func (s *Store) layout(ctx context.Context, q sqldb.Querier, name string) (layout, error) {
	rows, err := s.rowsOf(ctx, q, name)
	if err != nil {
		return nil, err
	}
	return layoutOf(name, rows)
}

func (l layout) slowest() shard.Shard {
	s := shard.Shard{Count: len(l)}
	for i := range l {
		if l[i].ID < l[s.Index].ID {
			s.Index = i
		}
	}
	return s
}

// join returns the slowest shard's checkpoint, and marks for all that is handled beyond it.
func (l layout) join() (Checkpoint, marks, error) {
	ahead := marks{}
	for i, stored := range l {
		_, own, err := splitMarks(stored.Checkpoint)
		if err != nil {
			return Checkpoint{}, nil, err
		}
		own.add(shard.Shard{Index: i, Count: len(l)}, stored.ID)
		for s, id := range own {
			ahead.add(s, id)
		}
	}
	lowest, _, err := splitMarks(l[l.slowest().Index].Checkpoint)
	return lowest, ahead, err
}

// recount gives a consumer count shards, which begin at first if it has no checkpoint. held is the leases
// of those that it has.
func (s *Store) recount(ctx context.Context, name string, count int, first Checkpoint, held []*lease.Lease) error {
	err := s.db.Write(ctx, func(tx sqldb.Querier) error {
		for _, l := range held {
			if err := l.Fence(ctx, tx); err != nil {
				return err
			}
		}
		rows, err := s.rowsOf(ctx, tx, name)
		if err != nil {
			return err
		}
		old, err := layoutOf(name, rows)
		if err != nil {
			return err
		}
		if len(old) != len(held) {
			return ErrMoved
		}
		lowest, ahead, err := old.join()
		if err != nil {
			return Permanent(err)
		}
		own := Batch{Consumer: name, From: rows[name].checkpoint(), To: ahead.onto(lowest)}
		if !lowest.Valid {
			own.From, own.To = Checkpoint{}, first
		}
		return s.replaceShards(ctx, tx, own, count)
	})
	if errors.Is(err, lease.ErrLost) {
		return ErrMoved
	}
	return err
}

// replaceShards moves a consumer's own row, and puts count shards at own.To.
func (s *Store) replaceShards(ctx context.Context, tx sqldb.Querier, own Batch, count int) error {
	start := own.To
	if count > 1 {
		own.To.Cursor = splitCursor + strconv.Itoa(count)
	}
	if err := s.moveCheckpoint(ctx, tx, own); err != nil {
		return err
	}
	if err := s.deleteShards(ctx, tx, own.Consumer); err != nil || count == 1 {
		return err
	}
	rows := make([]checkpointRow, count)
	for i := range rows {
		key := checkpointKey(own.Consumer, shard.Shard{Index: i, Count: count})
		rows[i] = checkpointRow{Consumer: key, EventID: start.ID, Cursor: start.Cursor, MovedAt: sqldb.Time(time.Now())}
	}
	_, err := s.db.Change(ctx, tx, checkpointsTable, func(db *gorm.DB) *gorm.DB { return db.Create(&rows) })
	return err
}

func (s *Store) deleteShards(ctx context.Context, tx Tx, name string) error {
	_, err := s.db.Change(ctx, tx, checkpointsTable, func(db *gorm.DB) *gorm.DB { return db.Where(ofShards(name)).Delete(&checkpointRow{}) })
	return err
}
