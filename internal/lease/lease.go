// Package lease lets replicas agree, through a table, on which of them does a named piece of work.
//
// The table belongs to the caller's migrations, and is the same on both databases:
//
//	create table outfeed.x_leases (name text primary key, holder text not null, expires bigint not null);
//
// Only the database's clock decides when a lease has run out, and nothing lives in a session. A
// holder that was paused can still believe that it holds a lease, so a write that must be the
// holder's alone calls Fence in its transaction.
package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// DefaultTTL lets a replica take over from a dead one within 7 s.
const DefaultTTL = 6 * time.Second

// ErrLost means that a lease is, or may be, another replica's now.
var ErrLost = errors.New("the lease was lost")

// Table is a table of leases.
type Table struct {
	DB sqldb.DB
	// Name is written for the default schema, such as "outfeed.sink_leases".
	Name string
	// TTL is how long a lease outlives its last renewal. Zero means DefaultTTL.
	TTL time.Duration
	// Logger hears of the database errors that Hold retries. Nil means slog.Default.
	Logger *slog.Logger
}

// Lease is one term of holding a name. A later term, even in the same process, is another Lease.
type Lease struct {
	table        Table
	name, holder string
}

func (t Table) ttl() time.Duration  { return cmp.Or(t.TTL, DefaultTTL) }
func (t Table) tick() time.Duration { return t.ttl() / 6 }

// q adapts a statement in which {table} is the table and {now} the database's time in milliseconds.
func (t Table) q(query string) string {
	return t.DB.Q(strings.NewReplacer("{table}", t.Name, "{now}", t.DB.Millis()).Replace(query))
}

// exec reports whether a statement changed a row. It opens no transaction, so that a process that
// is paused midway holds no lock.
func (t Table) exec(ctx context.Context, query string, args ...any) (bool, error) {
	var n int64
	err := sqldb.WhileBusy(ctx, func() error {
		result, err := t.DB.Pool.ExecContext(ctx, t.q(query), args...)
		if err == nil {
			n, err = result.RowsAffected()
		}
		return err
	})
	return n > 0, err
}

// acquire returns nil if another holds the name.
func (t Table) acquire(ctx context.Context, name string) (*Lease, error) {
	l := &Lease{table: t, name: name, holder: rand.Text()}
	// A delete waits for a Fence, which an update would not. Neither statement locks a live holder's row.
	if _, err := t.exec(ctx, `delete from {table} where name = $1 and expires <= {now}`, name); err != nil {
		return nil, err
	}
	won, err := t.exec(ctx, `insert into {table} (name, holder, expires) values ($1, $2, {now} + $3) on conflict (name) do nothing`,
		name, l.holder, t.ttl().Milliseconds())
	switch {
	case won:
		return l, nil
	case err != nil:
		return nil, err
	}
	return nil, t.shorten(ctx, name)
}

// shorten gives a new term to a lease that would last longer than one, because the clock has gone back.
// A holder that lives renews it, and so keeps it.
func (t Table) shorten(ctx context.Context, name string) error {
	_, err := t.exec(ctx, `update {table} set expires = {now} + $2 where name = $1 and expires > {now} + $3`,
		name, t.ttl().Milliseconds(), (t.ttl() + t.tick()).Milliseconds())
	return err
}

func (l *Lease) renew(ctx context.Context) (bool, error) {
	return l.table.exec(ctx, `update {table} set expires = {now} + $3 where name = $1 and holder = $2`,
		l.name, l.holder, l.table.ttl().Milliseconds())
}

// release saves the next holder the wait. If it fails, the lease runs out.
func (l *Lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = l.table.exec(ctx, `delete from {table} where name = $1 and holder = $2`, l.name, l.holder)
}

// Fence returns ErrLost if another replica has taken the lease, and otherwise keeps it from doing so
// until tx ends. Call it before the writes that a successor would wait for: from then on PostgreSQL
// ends tx if it sits idle for the TTL, so that a paused holder cannot keep its locks. The holder's
// renewals do not wait for tx, however long it takes.
func (l *Lease) Fence(ctx context.Context, tx sqldb.Querier) error {
	t := l.table
	query := t.DB.Pick(
		fmt.Sprintf(`select set_config('idle_in_transaction_session_timeout', '%d', true) from {table} where name = $1 and holder = $2 for key share`, t.ttl().Milliseconds()),
		`select holder from {table} where name = $1 and holder = $2`)
	rows, err := sqldb.Column[string](ctx, tx, t.q(query), l.name, l.holder)
	if err == nil && len(rows) == 0 {
		return ErrLost
	}
	return err
}
