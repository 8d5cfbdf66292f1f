package roster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Row is the last stored report of one copy.
type Row[T any] struct {
	Key
	Report T
	// Present is false once the member has left, or its process has stopped writing.
	Present bool
	Seen    time.Time
}

// Read returns the rows of every process, or only those of one key. They are in the order of their keys,
// and within a key the present ones come first, then the latest.
func (r *Roster[T]) Read(ctx context.Context, only *Key) ([]Row[T], error) {
	var args sqldb.Args
	query := `select owner, name, session, report, seen, expires > {now} as present from outfeed.reports where role = ` + args.Add(r.Role)
	if only != nil {
		query += " and owner = " + args.Add(only.Owner) + " and name = " + args.Add(only.Name)
	}
	if r.Transient {
		query += " and expires > {now}"
	}
	type stored struct {
		Row[T]
		session, report string
		seen            int64
	}
	var all []stored
	err := r.eachPlace(ctx, func(db sqldb.DB) error {
		found, err := read(ctx, db, func(s *stored) []any { return []any{&s.Owner, &s.Name, &s.session, &s.report, &s.seen, &s.Present} }, query, args...)
		all = append(all, found...)
		return err
	})
	slices.SortFunc(all, func(a, b stored) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Owner, b.Owner),
			trueFirst(a.Present, b.Present), cmp.Compare(b.seen, a.seen), cmp.Compare(b.session, a.session))
	})
	rows := make([]Row[T], len(all))
	for i, s := range all {
		rows[i] = s.Row
		rows[i].Seen = time.UnixMilli(s.seen).UTC()
		if err := json.Unmarshal([]byte(s.report), &rows[i].Report); err != nil {
			return nil, fmt.Errorf("the stored report of %s %q: %w", r.Role, s.Name, err)
		}
	}
	return rows, err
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
func (r *Roster[T]) Keys(ctx context.Context) (keys []Key, err error) {
	err = r.eachPlace(ctx, func(db sqldb.DB) error {
		found, err := read(ctx, db, func(k *Key) []any { return []any{&k.Owner, &k.Name} },
			`select distinct owner, name from outfeed.reports where role = $1`, r.Role)
		keys = append(keys, found...)
		return err
	})
	return keys, err
}

// Forget removes a key's rows. A member that is still running writes its row again.
func (r *Roster[T]) Forget(ctx context.Context, key Key) error {
	const rows = `from outfeed.reports where role = $1 and owner = $2 and name = $3`
	return r.eachPlace(ctx, func(db sqldb.DB) error {
		// A delete that finds nothing would still take SQLite's write lock.
		found, err := read(ctx, db, func(session *string) []any { return []any{session} }, `select session `+rows, r.Role, key.Owner, key.Name)
		if err != nil || len(found) == 0 {
			return err
		}
		return exec(ctx, db, `delete `+rows, r.Role, key.Owner, key.Name)
	})
}

// eachPlace lends fn each database that can hold reports: the feed's own and, on SQLite, the file beside
// it. There the feed's own has those of format 1.
func (r *Roster[T]) eachPlace(ctx context.Context, fn func(sqldb.DB) error) error {
	if err := fn(r.DB); err != nil || r.DB.Postgres {
		return err
	}
	file, err := findFile(ctx, r.DB)
	if err != nil || file.database == "" {
		return err
	}
	return file.visit(ctx, fn)
}

func (r *Roster[T]) write(ctx context.Context, changes []change[T]) error {
	write := func(db sqldb.DB) error { return r.writeTo(ctx, db, changes) }
	if r.DB.Postgres {
		return write(r.DB)
	}
	file, err := findFile(ctx, r.DB)
	switch {
	case err != nil:
		return err
	case file.database == "":
		return write(r.DB)
	}
	return file.write(ctx, write)
}

func (r *Roster[T]) writeTo(ctx context.Context, db sqldb.DB, changes []change[T]) error {
	for chunk := range slices.Chunk(changes, 500) {
		args := sqldb.Args{r.Role}
		rows := make([]string, len(chunk))
		for i, c := range chunk {
			life := lifetime.Milliseconds()
			if c.left {
				life = 0
			}
			m := c.member
			rows[i] = fmt.Sprintf("($1, %s, %s, %s, %s, {now}, {now} + %d)", args.Add(m.key.Owner), args.Add(m.key.Name), args.Add(m.session), args.Add(c.report), life)
		}
		err := exec(ctx, db, `insert into outfeed.reports (role, owner, name, session, report, seen, expires) values `+strings.Join(rows, ", ")+`
			on conflict (role, owner, name, session) do update set report = excluded.report, seen = excluded.seen, expires = excluded.expires`, args...)
		if err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(changes, func(c change[T]) bool { return c.left || c.member.written == "" }) {
		return nil
	}
	// Somebody came or went, which can leave a row that says nothing any more.
	return exec(ctx, db, `delete from outfeed.reports as r where role = $1 and expires <= {now} and ($2 or exists (
		select 1 from outfeed.reports n where n.role = r.role and n.owner = r.owner and n.name = r.name
		and (n.expires > {now} or (n.seen, n.session) > (r.seen, r.session))))`, r.Role, r.Transient)
}

func adapt(db sqldb.DB, query string) string {
	return db.Q(strings.ReplaceAll(query, "{now}", db.Millis()))
}

func read[T any](ctx context.Context, db sqldb.DB, fields func(*T) []any, query string, args ...any) (all []T, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		all, err = sqldb.All(ctx, db.Pool, fields, adapt(db, query), args...)
		return err
	})
	return all, err
}

// exec opens no transaction, so that a process that is paused midway holds no lock.
func exec(ctx context.Context, db sqldb.DB, query string, args ...any) error {
	return sqldb.WhileBusy(ctx, func() error {
		_, err := db.Pool.ExecContext(ctx, adapt(db, query), args...)
		return err
	})
}

// Clip makes an error's text fit a report: valid UTF-8 of about 2 KiB at most.
func Clip(text string) string {
	const most = 2048
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
