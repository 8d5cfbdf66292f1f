package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// exec runs a statement and counts the rows that it changed.
func (s *Store) exec(ctx context.Context, tx Tx, query string, args ...any) (rows int64, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		result, err := tx.ExecContext(ctx, s.db.Q(query), args...)
		if err == nil {
			rows, err = result.RowsAffected()
		}
		return err
	})
	return rows, err
}

// changeOne runs a statement that finds its row unless somebody else got there first.
func (s *Store) changeOne(ctx context.Context, tx Tx, query string, args ...any) error {
	rows, err := s.exec(ctx, tx, query, args...)
	if err == nil && rows == 0 {
		return ErrMoved
	}
	return err
}

func all[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) (rows []T, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		rows, err = sqldb.All(ctx, s.db.Pool, fields, s.db.Q(query), args...)
		return err
	})
	return rows, err
}

// time is the argument for a time column, which holds microseconds on either database.
func (s *Store) time(t time.Time) any {
	if s.db.Postgres {
		return t.Truncate(time.Microsecond)
	}
	return t.UnixMicro()
}

type timeColumn struct{ into *time.Time }

func (c timeColumn) Scan(value any) error {
	switch v := value.(type) {
	case time.Time:
		*c.into = v.UTC()
	case int64:
		*c.into = time.UnixMicro(v).UTC()
	default:
		return fmt.Errorf("%v is not a time", value)
	}
	return nil
}
