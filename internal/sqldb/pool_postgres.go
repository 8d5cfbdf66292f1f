package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrStandby means that an address leads to a standby where a primary is needed.
var ErrStandby = errors.New("the server is a read-only standby")

// ReadOnly says that err may come from a standby. A connection outlives the failover during which its
// address led to one, and would go on failing, or reading old data, for good.
func ReadOnly(err error) bool {
	var answer interface{ SQLState() string }
	if !errors.As(err, &answer) {
		return errors.Is(err, ErrStandby)
	}
	// A standby turns down READ WRITE, and reads of unlogged tables, as features that it lacks.
	const readOnlyTransaction, featureNotSupported = "25006", "0A000"
	return answer.SQLState() == readOnlyTransaction || answer.SQLState() == featureNotSupported
}

func discard(conn *sql.Conn) { _ = conn.Raw(spoil) }

// spoil returns the error that makes database/sql drop a connection. It closes one of pgx first, since a
// pgx pool underneath would lend it again.
func spoil(driverConn any) error {
	pg, err := PgxOf(driverConn)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = pg.Close(ctx)
	}
	return driver.ErrBadConn
}

// Weed tries all idle connections of a PostgreSQL pool at once, and discards those that are dead or lead
// to a standby. It returns nil if at least one is good.
func (d DB) Weed(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// A connection that went back at once would be lent again, in place of one that has not been tried.
	holding, release := context.WithTimeout(ctx, 100*time.Millisecond)
	defer release()
	errs := make([]error, max(1, d.Pool.Stats().Idle))
	var lent atomic.Int64
	var tries sync.WaitGroup
	for i := range errs {
		tries.Go(func() {
			conn, err := d.Pool.Conn(ctx)
			if lent.Add(1) == int64(len(errs)) {
				release()
			}
			if err != nil {
				errs[i] = err
				return
			}
			defer func() { _ = conn.Close() }()
			errs[i] = checkPrimary(ctx, conn)
			if errs[i] != nil {
				discard(conn)
			}
			<-holding.Done()
		})
	}
	tries.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return cmp.Or(errs...)
}

func (postgres) leaveStandby(ctx context.Context, d DB) {
	conn, err := d.Pool.Conn(ctx)
	if err != nil {
		return
	}
	var standby bool
	_ = conn.Raw(func(driverConn any) error {
		pg, err := PgxOf(driverConn)
		standby = err == nil && errors.Is(RefuseStandby(ctx, pg.PgConn()), ErrStandby)
		return nil
	})
	_ = conn.Close()
	if standby {
		_ = d.Weed(ctx)
	}
}

// RefuseStandby returns ErrStandby for a connection to one. A primary is asked nothing. The query is for
// PgBouncer, which repeats what its first server said of itself.
func RefuseStandby(ctx context.Context, conn *pgconn.PgConn) error {
	if conn.ParameterStatus("in_hot_standby") != "on" {
		return nil
	}
	results, err := conn.Exec(ctx, inRecovery).ReadAll()
	if err == nil && string(results[0].Rows[0][0]) == "t" {
		return ErrStandby
	}
	return err
}

const inRecovery = `select pg_catalog.pg_is_in_recovery()`

func checkPrimary(ctx context.Context, conn *sql.Conn) error {
	var standby bool
	err := conn.QueryRowContext(ctx, inRecovery).Scan(&standby)
	if standby {
		return ErrStandby
	}
	return err
}

// Lookout asks a PostgreSQL server about work that is going on, even while that work fills the pool.
type Lookout struct {
	db     DB
	config *pgconn.Config
}

// Lookout learns how the pool connects.
func (d DB) Lookout(ctx context.Context) (*Lookout, error) {
	l := &Lookout{db: d}
	return l, d.WithPgx(ctx, func(conn *pgx.Conn) error {
		l.config = &conn.Config().Config
		return nil
	})
}

// Ask returns the text of a query's one value. It uses the pool or, if that is full, a connection of its own.
func (l *Lookout) Ask(ctx context.Context, query string) (value string, err error) {
	ask := func(conn *pgconn.PgConn) error {
		results, err := conn.Exec(ctx, query).ReadAll()
		if err == nil {
			value = string(results[len(results)-1].Rows[0][0])
		}
		return err
	}
	pool := l.db.Pool.Stats()
	if pool.MaxOpenConnections > 0 && pool.InUse >= pool.MaxOpenConnections {
		conn, err := pgconn.ConnectConfig(ctx, l.config)
		if err == nil { // if not, as with a password that has expired, the pool may yet have room
			defer func() { _ = conn.Close(ctx) }()
			err = ask(conn)
			return value, err
		}
	}
	err = l.db.WithPgx(ctx, func(conn *pgx.Conn) error { return ask(conn.PgConn()) })
	return value, err
}
