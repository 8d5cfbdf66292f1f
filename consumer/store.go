package consumer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"gorm.io/gorm"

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

// Load returns a consumer's checkpoint, or the zero value if it has none.
func (s *Store) Load(ctx context.Context, name string) (Checkpoint, error) {
	// Each attempt begins here, and none can commit while the pool leads to a standby.
	s.db.LeaveStandby(ctx)
	c := Checkpoint{Valid: true}
	err := sqldb.WhileBusy(ctx, func() error {
		const query = `select event_id, cursor from outfeed.checkpoints where consumer = $1`
		return s.db.Pool.QueryRowContext(ctx, s.db.Q(query), name).Scan(&c.ID, &c.Cursor)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return Checkpoint{}, nil
	} else if err != nil {
		return Checkpoint{}, fmt.Errorf("reading the checkpoint: %w", err)
	}
	return c, nil
}

// Commit records a batch in the sink's transaction on the store's database: it moves the checkpoint
// from b.From to b.To, and adds or removes the dead letter that the batch stands for. If it returns an
// error, such as [ErrMoved], the transaction must roll back.
//
// On PostgreSQL call it last, so that a paused copy holds no lock on the checkpoint. On SQLite call it
// first, so that the transaction waits for the write lock before it reads.
func (s *Store) Commit(ctx context.Context, tx Tx, b Batch) error {
	var err error
	now := s.time(time.Now())
	args := sqldb.Args{b.Consumer, b.To.ID, b.To.Cursor, now}
	switch {
	case b.To.Valid && b.From.Valid:
		args = append(args, b.From.ID, b.From.Cursor)
		statement := `update outfeed.checkpoints set event_id = $2, cursor = $3, moved_at = $4
			where consumer = $1 and event_id = $5 and cursor = $6 and ` + b.purpose.holds(&args)
		err = s.changeOne(ctx, tx, statement, args...)
	case b.To.Valid:
		statement := `insert into outfeed.checkpoints (consumer, event_id, cursor, moved_at)
			select $1, $2, $3, $4 where ` + b.purpose.holds(&args) + ` on conflict do nothing`
		err = s.changeOne(ctx, tx, statement, args...)
	}
	switch {
	case err != nil:
		return fmt.Errorf("storing the checkpoint: %w", err)
	case b.bury != nil:
		return s.bury(ctx, tx, b.bury)
	case b.revive != nil:
		return s.changeOne(ctx, tx, `delete from outfeed.dead_letters where consumer = $1 and event_id = $2 and time = $3 and retry`,
			b.revive.Consumer, b.revive.Event.ID, s.time(b.revive.Event.Time))
	}
	return nil
}

// Save is Commit in a transaction of its own, for a sink whose effects are elsewhere. Call it after them.
func (s *Store) Save(ctx context.Context, b Batch) error {
	if b.To.Valid && b.bury != nil {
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

// Checkpoints lists every consumer's checkpoint, by name.
func (s *Store) Checkpoints(ctx context.Context) ([]StoredCheckpoint, error) {
	return all(ctx, s, func(c *StoredCheckpoint) []any {
		c.Valid = true
		return []any{&c.Consumer, &c.ID, &c.Cursor, timeColumn{&c.MovedAt}}
	}, `select consumer, event_id, cursor, moved_at from outfeed.checkpoints order by consumer`)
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
	_, err := s.exec(ctx, s.db.Pool, `insert into outfeed.checkpoints (consumer, event_id, cursor, moved_at) values ($1, $2, '', $3)
		on conflict (consumer) do update set event_id = excluded.event_id, cursor = '', moved_at = excluded.moved_at`,
		name, after, s.time(time.Now()))
	if err != nil {
		return err
	}
	return s.ResetPurpose(ctx, name)
}
