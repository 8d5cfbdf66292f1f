package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/outfeed/outfeed/internal/pace"
)

// Write runs fn in a transaction that commits if fn returns nil. On PostgreSQL it is READ COMMITTED,
// whatever the host's default. On SQLite it takes the write lock first, waiting for as long as ctx
// allows, so that fn may read before it writes.
func (d DB) Write(ctx context.Context, fn func(tx Querier) error) error {
	return d.transact(ctx, d.engine().beginWrite(), fn)
}

// Snapshot runs fn in a transaction whose reads all see the same data.
func (d DB) Snapshot(ctx context.Context, fn func(tx Querier) error) error {
	return WhileBusy(ctx, func() error {
		return d.transact(ctx, d.engine().beginSnapshot(), fn)
	})
}

func (d DB) transact(ctx context.Context, begin string, fn func(tx Querier) error) (err error) {
	conn, err := d.Pool.Conn(ctx)
	if err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			rollBack(ctx, conn)
		}
		if ReadOnly(err) {
			discard(conn)
		}
		_ = conn.Close()
	}()
	exec := func(statement string) error {
		return WhileBusy(ctx, func() error {
			_, err := conn.ExecContext(ctx, statement)
			return err
		})
	}
	if err := exec(begin); err != nil {
		return err
	}
	if err := fn(conn); err != nil {
		return err
	}
	err = exec("commit")
	committed = err == nil
	return err
}

// rollBack keeps an open transaction out of the host's pool: if it cannot end it, it discards the connection.
func rollBack(ctx context.Context, conn *sql.Conn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_, err := conn.ExecContext(ctx, "rollback")
	// SQLite's plain error, from this statement, means that no transaction is open.
	if err != nil && sqliteCode(err) != sqliteError {
		discard(conn)
	}
}

// WhileBusy repeats op for as long as another SQLite connection holds the lock that it needs.
func WhileBusy(ctx context.Context, op func() error) error {
	wait := &backoff.ExponentialBackOff{InitialInterval: time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 50 * time.Millisecond}
	for {
		err := op()
		if sqliteCode(err) != sqliteBusy {
			return err
		}
		if pace.Sleep(ctx, wait.NextBackOff()) != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
}
