package consumer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

// Store keeps checkpoints and dead letters in PostgreSQL or SQLite, for any number of consumers.
// It is safe for concurrent use, and needs no closing.
type Store struct {
	db sqldb.DB
	// outdated says that the tables are an earlier release's, and have no purposes.
	outdated bool
}

const checkpointsTable = "outfeed.checkpoints"

type checkpointRow struct {
	Consumer string `gorm:"primaryKey"`
	EventID  int64
	Cursor   string
	MovedAt  sqldb.Time
}

func (r checkpointRow) checkpoint() Checkpoint {
	return Checkpoint{ID: r.EventID, Cursor: r.Cursor, Valid: true}
}

// OpenStore creates or upgrades the tables in schema ("" for "outfeed"). An error that waiting cannot
// cure is [Permanent].
func OpenStore(ctx context.Context, db *gorm.DB, schema string) (*Store, error) {
	d, err := sqldb.New(db, schema)
	if err != nil {
		return nil, Permanent(err)
	}
	if err := migrations.Consumer.Apply(ctx, db, schema); errors.Is(err, migrations.ErrNewer) {
		return nil, Permanent(err)
	} else if err != nil {
		return nil, err
	}
	return &Store{db: d}, nil
}

// ErrNoStore means that a database has no tables for checkpoints.
var ErrNoStore = errors.New("there are no checkpoint tables")

// AttachStore opens the tables as they are, for an operator's tool: it leaves those of an earlier release
// to the consumers that still use them. To run a consumer, use [OpenStore].
func AttachStore(ctx context.Context, db *gorm.DB, schema string) (*Store, error) {
	d, err := sqldb.New(db, schema)
	if err != nil {
		return nil, err
	}
	pending, err := migrations.Consumer.Pending(ctx, db, schema)
	if err != nil {
		return nil, err
	}
	whole, err := migrations.Consumer.Script(d.Name(), schema, 0)
	if err != nil {
		return nil, err
	}
	if pending == whole {
		return nil, ErrNoStore
	}
	return &Store{db: d, outdated: pending != ""}, nil
}

// Tx is an open transaction: a *sql.Tx, a *sql.Conn that has begun one, or GORM's tx.Statement.ConnPool.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Load returns a consumer's checkpoint, or the zero value if it has none. A group's is its slowest shard's.
func (s *Store) Load(ctx context.Context, name string) (Checkpoint, error) {
	own, err := s.loadRow(ctx, name)
	if err != nil || shardCount(own) == 1 {
		return own, err
	}
	shards, err := s.layout(ctx, s.db.Pool, name)
	if err != nil {
		return Checkpoint{}, err
	}
	return shards[shards.slowest().Index].Checkpoint, nil
}

// Check returns [ErrMoved] if the checkpoint that a batch would move is not b.From. [Store.Commit] finds that
// out too: this only spares a sink the handling of stale events.
func (s *Store) Check(ctx context.Context, b Batch) error {
	if !b.To.Valid {
		return nil
	}
	stored, err := s.loadRow(ctx, checkpointKey(b.Consumer, b.shard))
	if err == nil && stored != b.From {
		return ErrMoved
	}
	return err
}

func (s *Store) loadRow(ctx context.Context, key string) (Checkpoint, error) {
	// Each attempt begins here, and none can commit while the pool leads to a standby.
	s.db.LeaveStandby(ctx)
	var rows []checkpointRow
	err := s.find(ctx, checkpointsTable, func(db *gorm.DB) *gorm.DB {
		return db.Select("event_id, cursor").Where("consumer = ?", key).Find(&rows) // no time, whose text depends on the DateStyle
	})
	if err != nil {
		return Checkpoint{}, fmt.Errorf("reading the checkpoint: %w", err)
	}
	if len(rows) == 0 {
		return Checkpoint{}, nil
	}
	return rows[0].checkpoint(), nil
}

// Commit records a batch in the sink's transaction on the store's database: it moves the checkpoint
// from b.From to b.To, and adds or removes the dead letter that the batch stands for. If it returns an
// error, such as [ErrMoved] for a copy that has lost its lease, the transaction must roll back.
//
// On PostgreSQL call it last, so that a paused copy holds no lock on the checkpoint. On SQLite call it
// first, so that the transaction waits for the write lock before it reads. After it, PostgreSQL ends a
// transaction that sits idle for 6 s.
func (s *Store) Commit(ctx context.Context, tx Tx, b Batch) error {
	if b.To.Valid {
		if err := s.moveCheckpoint(ctx, tx, b); err != nil {
			return fmt.Errorf("storing the checkpoint: %w", err)
		}
	}
	switch {
	case b.failed != nil:
		return s.addLetter(ctx, tx, b.failed)
	case b.retried != nil:
		return s.removeRetried(ctx, tx, b.retried, b.leased())
	}
	return nil
}

// leased is the condition that the batch's copy has its lease.
func (b Batch) leased() clause.Expr {
	if b.lease == nil {
		return gorm.Expr("true")
	}
	return b.lease.Holds()
}

func (s *Store) moveCheckpoint(ctx context.Context, tx Tx, b Batch) error {
	now := sqldb.Time(time.Now())
	key := checkpointKey(b.Consumer, b.shard)
	holds := gorm.Expr("? and ?", s.purposeHolds(b.Consumer, b.purpose), b.leased())
	return s.changeOne(ctx, tx, checkpointsTable, func(db *gorm.DB) *gorm.DB {
		if !b.From.Valid { // Create takes no condition.
			return db.Exec("insert into ? (consumer, event_id, cursor, moved_at) select ?, ?, ?, ? where ? on conflict do nothing",
				s.db.Table(checkpointsTable), key, b.To.ID, b.To.Cursor, now, holds)
		}
		return db.
			Where("consumer = ? and event_id = ? and cursor = ? and ?", key, b.From.ID, b.From.Cursor, holds).
			Select("event_id", "cursor", "moved_at").
			Updates(&checkpointRow{EventID: b.To.ID, Cursor: b.To.Cursor, MovedAt: now})
	})
}

// Save is Commit in a transaction of its own, for a sink whose effects are elsewhere. Call it after them.
func (s *Store) Save(ctx context.Context, b Batch) error {
	if b.To.Valid && b.failed != nil {
		return s.db.Write(ctx, func(tx sqldb.Querier) error { return s.Commit(ctx, tx, b) })
	}
	return s.Commit(ctx, s.db.Pool, b) // at most one statement
}

// StoredCheckpoint is a consumer's checkpoint as an operator sees it.
type StoredCheckpoint struct {
	Consumer string
	Checkpoint
	MovedAt time.Time
}

// Checkpoints lists every consumer's checkpoint, by name. A group's is its slowest shard's.
func (s *Store) Checkpoints(ctx context.Context) ([]StoredCheckpoint, error) {
	var rows []checkpointRow
	err := s.find(ctx, checkpointsTable, func(db *gorm.DB) *gorm.DB { return db.Order("consumer").Find(&rows) })
	if err != nil {
		return nil, err
	}
	var all []StoredCheckpoint
	keyed := byKey(rows)
	for _, row := range rows {
		if strings.Contains(row.Consumer, keySeparator) {
			continue
		}
		shards, err := layoutOf(row.Consumer, keyed)
		if err != nil {
			return nil, err
		}
		all = append(all, shards[shards.slowest().Index])
	}
	return all, nil
}

// Reset makes a consumer continue after an id, or with 0 from the oldest event kept. A running consumer
// follows within about a second. The checkpoint is created if there is none, and then suits any filter.
func (s *Store) Reset(ctx context.Context, name string, after int64) error {
	if err := checkName(name); err != nil {
		return err
	}
	if after < 0 {
		return fmt.Errorf("id %d is negative", after)
	}
	err := s.db.Write(ctx, func(tx sqldb.Querier) error {
		_, err := s.db.Change(ctx, tx, checkpointsTable, func(db *gorm.DB) *gorm.DB {
			return db.
				Clauses(sqldb.Upsert([]string{"consumer"}, "event_id", "cursor", "moved_at")).
				Create(&checkpointRow{Consumer: name, EventID: after, MovedAt: sqldb.Time(time.Now())})
		})
		if err != nil {
			return err
		}
		return s.deleteShards(ctx, tx, name) // A group splits the checkpoint again.
	})
	if err != nil {
		return err
	}
	return s.ResetPurpose(ctx, name)
}

func (s *Store) find(ctx context.Context, table string, query sqldb.Statement) error {
	return s.db.Find(ctx, s.db.Pool, table, query)
}

// change runs a statement by itself, and counts the rows that it changed.
func (s *Store) change(ctx context.Context, table string, statement sqldb.Statement) (int64, error) {
	return s.db.Change(ctx, s.db.Pool, table, statement)
}

// changeOne runs a statement that finds its row unless somebody else got there first.
func (s *Store) changeOne(ctx context.Context, tx Tx, table string, statement sqldb.Statement) error {
	rows, err := s.db.Change(ctx, tx, table, statement)
	if err == nil && rows == 0 {
		return ErrMoved
	}
	return err
}
