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
	"log/slog"
	"sync/atomic"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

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
	// Denied, if set, is called whenever Hold asks in vain: with nil if another has the lease.
	Denied func(error)
	// Fenced says that all of the work is fenced, so that it may go on while renewals get no answer.
	// Its own long transaction may be what holds them up.
	Fenced bool
}

// Lease is one term of holding a name. A later term, even in the same process, is another Lease.
type Lease struct {
	table        Table
	name, holder string
	// asked is when the last request that began a term was sent.
	asked atomic.Pointer[time.Time]
}

func (t Table) ttl() time.Duration  { return cmp.Or(t.TTL, DefaultTTL) }
func (t Table) tick() time.Duration { return t.ttl() / 6 }

// leaseRow is a lease as it is written.
type leaseRow struct {
	Name    string `gorm:"primaryKey"`
	Holder  string
	Expires sqldb.FromNow
}

// change reports whether a statement changed a row.
func (t Table) change(ctx context.Context, statement sqldb.Statement) (bool, error) {
	rows, err := t.DB.Change(ctx, t.DB.Pool, t.Name, statement)
	return rows > 0, err
}

// termEnd is when a term that begins with the statement ends.
func (t Table) termEnd() sqldb.FromNow { return sqldb.FromNow(t.ttl()) }

// insert writes the lease for one term.
func (l *Lease) insert(ctx context.Context, conflict clause.OnConflict) (bool, error) {
	return l.table.change(ctx, func(db *gorm.DB) *gorm.DB {
		return db.Clauses(conflict).Create(&leaseRow{Name: l.name, Holder: l.holder, Expires: l.table.termEnd()})
	})
}

// row selects the lease's row, for as long as it is this term's.
func (l *Lease) row(db *gorm.DB) *gorm.DB {
	return db.Where("name = ? and holder = ?", l.name, l.holder)
}

func (t Table) deleteExpired(ctx context.Context, name string) error {
	_, err := t.change(ctx, func(db *gorm.DB) *gorm.DB {
		return db.Where("name = ? and expires <= ?", name, sqldb.Now).Delete(&leaseRow{})
	})
	return err
}

// acquire returns nil if another holds the name.
func (t Table) acquire(ctx context.Context, name string) (*Lease, error) {
	l := &Lease{table: t, name: name, holder: rand.Text()}
	rows, err := t.look(ctx, "name = ?", name)
	switch {
	case err != nil || len(rows) == 0:
	case rows[0].Remaining > (t.ttl() + t.tick()).Milliseconds():
		return nil, t.shorten(ctx, name)
	case rows[0].Remaining > 0:
		return nil, nil
	default: // A delete waits for a Fence, which an update would not.
		err = t.deleteExpired(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	won, err := l.insert(ctx, clause.OnConflict{DoNothing: true})
	if !won {
		if ctx.Err() != nil { // The row may be there all the same.
			l.release(ctx)
		}
		return nil, err
	}
	return l, nil
}

// shorten gives a new term to a lease that would last longer than one, because the clock has gone back.
// A holder that lives renews it, and so keeps it.
func (t Table) shorten(ctx context.Context, name string) error {
	_, err := t.change(ctx, func(db *gorm.DB) *gorm.DB {
		return db.Where("name = ? and expires > ?", name, sqldb.FromNow(t.ttl()+t.tick())).Update("expires", t.termEnd())
	})
	return err
}

func (l *Lease) renew(ctx context.Context) (bool, error) {
	return l.table.change(ctx, func(db *gorm.DB) *gorm.DB { return l.row(db).Update("expires", l.table.termEnd()) })
}

// release saves the next holder the wait. If it fails, the lease runs out.
func (l *Lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = l.table.change(ctx, func(db *gorm.DB) *gorm.DB { return l.row(db).Delete(&leaseRow{}) })
}

// Fence returns ErrLost if another replica has taken the lease, and otherwise keeps it from doing so
// until tx ends. Call it before the writes that a successor would wait for: from then on PostgreSQL
// ends tx if it sits idle for the TTL, so that a paused holder cannot keep its locks. The holder's
// renewals do not wait for tx, however long it takes.
func (l *Lease) Fence(ctx context.Context, tx sqldb.Querier) error {
	t := l.table
	var rows []string
	err := t.DB.Find(ctx, tx, t.Name, func(db *gorm.DB) *gorm.DB {
		return dialects[t.DB.Name()].fence(l.row(db), t.ttl()).Find(&rows)
	})
	if err == nil && len(rows) == 0 {
		return ErrLost
	}
	return err
}

// Holds is Fence as a condition of another statement.
func (l *Lease) Holds() clause.Expr {
	t := l.table
	return dialects[t.DB.Name()].holds(t.DB.Table(t.Name), l.name, l.holder, t.ttl())
}

// Stale says that the term may be over by this process's clock, as after a pause.
func (l *Lease) Stale() bool {
	t := l.table
	return !t.Fenced && time.Since(*l.asked.Load()) >= t.ttl()-t.tick()
}
