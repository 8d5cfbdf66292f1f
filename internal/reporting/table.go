package reporting

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
)

const table = "outfeed.reports"

// reportRow is a report as it is written.
type reportRow struct {
	Role    string `gorm:"primaryKey"`
	Owner   string `gorm:"primaryKey"`
	Name    string `gorm:"primaryKey"`
	Session string `gorm:"primaryKey"`
	Report  string
	Seen    sqldb.FromNow
	Expires sqldb.FromNow
}

// foundRow is a report as it is read.
type foundRow struct {
	Owner, Name, Session, Report string
	Seen, Age                    int64
	Present                      bool
}

// place says where one kind of database keeps the table.
type place interface {
	// write lends fn the database that takes new reports.
	write(ctx context.Context, host sqldb.DB, fn func(sqldb.DB) error) error
	// visit lends fn each database that holds reports, and creates nothing.
	visit(ctx context.Context, host sqldb.DB, fn func(sqldb.DB) error) error
}

var places = map[string]place{"postgres": postgres{}, "sqlite": sqlite{}}

// Row is the last stored report of one copy.
type Row[T any] struct {
	Key
	Report T
	// Present is false once the member has left, or its process has stopped writing.
	Present bool
	// Silent marks a present report of trouble that has not been repeated: its process has probably been killed.
	Silent bool
	Seen   time.Time
}

// Read returns the rows of every process, or only those of one key. They are in the order of their keys,
// and within a key the present ones come first, then the latest.
func (r *List[T]) Read(ctx context.Context, only *Key) ([]Row[T], error) {
	var all []foundRow
	err := r.eachPlace(ctx, func(db sqldb.DB) error {
		var found []foundRow
		err := db.Find(ctx, db.Pool, table, func(q *gorm.DB) *gorm.DB {
			q = r.rows(q, only).Select("owner, name, session, report, seen, ? - seen as age, expires > ? as present", sqldb.Now, sqldb.Now)
			if r.Transient {
				q = q.Where("expires > ?", sqldb.Now)
			}
			return q.Find(&found)
		})
		all = append(all, found...)
		return err
	})
	slices.SortFunc(all, func(a, b foundRow) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Owner, b.Owner),
			trueFirst(a.Present, b.Present), cmp.Compare(b.Seen, a.Seen), cmp.Compare(b.Session, a.Session))
	})
	rows := make([]Row[T], len(all))
	for i, s := range all {
		rows[i] = Row[T]{Key: Key{Owner: s.Owner, Name: s.Name}, Present: s.Present, Seen: time.UnixMilli(s.Seen).UTC()}
		if err := json.Unmarshal([]byte(s.Report), &rows[i].Report); err != nil {
			return nil, fmt.Errorf("the stored report of %s %q: %w", r.Role, s.Name, err)
		}
		rows[i].Silent = s.Present && s.Age > silentAfter.Milliseconds() && r.troubled(rows[i].Report)
	}
	return rows, err
}

// rows selects the rows of this role, or only those of one key.
func (r *List[T]) rows(q *gorm.DB, only *Key) *gorm.DB {
	q = q.Where("role = ?", r.Role)
	if only != nil {
		q = q.Where("owner = ? and name = ?", only.Owner, only.Name)
	}
	return q
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// Keys returns the stored keys. One may come twice.
func (r *List[T]) Keys(ctx context.Context) (keys []Key, err error) {
	err = r.eachPlace(ctx, func(db sqldb.DB) error {
		var found []Key
		err := db.Find(ctx, db.Pool, table, func(q *gorm.DB) *gorm.DB { return r.rows(q, nil).Distinct("owner", "name").Find(&found) })
		keys = append(keys, found...)
		return err
	})
	return keys, err
}

// Forget removes the rows of a key's members that have gone.
func (r *List[T]) Forget(ctx context.Context, key Key) error {
	gone := func(q *gorm.DB) *gorm.DB { return r.rows(q, &key).Where("expires <= ?", sqldb.Now) }
	return r.eachPlace(ctx, func(db sqldb.DB) error {
		// A delete that finds nothing would still take SQLite's write lock.
		var count int64
		err := db.Find(ctx, db.Pool, table, func(q *gorm.DB) *gorm.DB { return gone(q).Count(&count) })
		if err != nil || count == 0 {
			return err
		}
		_, err = db.Change(ctx, db.Pool, table, func(q *gorm.DB) *gorm.DB { return gone(q).Delete(&reportRow{}) })
		return err
	})
}

func (r *List[T]) eachPlace(ctx context.Context, fn func(sqldb.DB) error) error {
	return places[r.DB.Name()].visit(ctx, r.DB, fn)
}

func (r *List[T]) write(ctx context.Context, changes []change[T]) error {
	rows := make([]reportRow, len(changes))
	cameOrWent := false
	for i, c := range changes {
		m := c.member
		rows[i] = reportRow{Role: r.Role, Owner: m.key.Owner, Name: m.key.Name, Session: m.session, Report: c.report, Seen: sqldb.Now}
		if !c.left {
			rows[i].Expires = sqldb.FromNow(lifetime)
		}
		cameOrWent = cameOrWent || c.left || m.written == ""
	}
	upsert := sqldb.Upsert([]string{"role", "owner", "name", "session"}, "report", "seen", "expires")
	return places[r.DB.Name()].write(ctx, r.DB, func(db sqldb.DB) error {
		for chunk := range slices.Chunk(rows, 500) {
			_, err := db.Change(ctx, db.Pool, table, func(q *gorm.DB) *gorm.DB { return q.Clauses(upsert).Create(&chunk) })
			if err != nil {
				return err
			}
		}
		if !cameOrWent {
			return nil
		}
		return r.sweep(ctx, db)
	})
}

// sweep removes the rows of members that have gone, but for each key's last word.
func (r *List[T]) sweep(ctx context.Context, db sqldb.DB) error {
	const superseded = `exists (select 1 from ? n where (n.role, n.owner, n.name) = (?.role, ?.owner, ?.name)
		and (n.expires > ? or (n.seen, n.session) > (?.seen, ?.session)))`
	t := db.Table(table)
	_, err := db.Change(ctx, db.Pool, table, func(q *gorm.DB) *gorm.DB {
		q = r.rows(q, nil).Where("expires <= ?", sqldb.Now)
		if !r.Transient {
			q = q.Where(superseded, t, t, t, t, sqldb.Now, t, t)
		}
		return q.Delete(&reportRow{})
	})
	return err
}

// Clip makes an error's text fit a report: valid UTF-8 of about 2 KiB at most.
func Clip(text string) string {
	const most = 2048
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
