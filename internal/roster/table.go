package roster

import (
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
	query := `select owner, name, report, seen, expires > {now} as present from outfeed.reports where role = ` + args.Add(r.Role)
	if only != nil {
		query += " and owner = " + args.Add(only.Owner) + " and name = " + args.Add(only.Name)
	}
	if r.Transient {
		query += " and expires > {now}"
	}
	type stored struct {
		Row[T]
		report string
		seen   int64
	}
	var all []stored
	err := sqldb.WhileBusy(ctx, func() (err error) {
		all, err = sqldb.All(ctx, r.DB.Pool, func(s *stored) []any { return []any{&s.Owner, &s.Name, &s.report, &s.seen, &s.Present} },
			r.q(query+" order by name, owner, present desc, seen desc, session desc"), args...)
		return err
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

// Keys returns the keys in the table.
func (r *Roster[T]) Keys(ctx context.Context) (keys []Key, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		keys, err = sqldb.All(ctx, r.DB.Pool, func(k *Key) []any { return []any{&k.Owner, &k.Name} },
			r.q(`select distinct owner, name from outfeed.reports where role = $1`), r.Role)
		return err
	})
	return keys, err
}

// Forget removes a key's rows. A member that is still running writes its row again.
func (r *Roster[T]) Forget(ctx context.Context, key Key) error {
	return r.exec(ctx, `delete from outfeed.reports where role = $1 and owner = $2 and name = $3`, r.Role, key.Owner, key.Name)
}

func (r *Roster[T]) write(ctx context.Context, changes []change[T]) error {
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
		err := r.exec(ctx, `insert into outfeed.reports (role, owner, name, session, report, seen, expires) values `+strings.Join(rows, ", ")+`
			on conflict (role, owner, name, session) do update set report = excluded.report, seen = excluded.seen, expires = excluded.expires`, args...)
		if err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(changes, func(c change[T]) bool { return c.left || c.member.written == "" }) {
		return nil
	}
	// Somebody came or went, which can leave a row that says nothing any more.
	return r.exec(ctx, `delete from outfeed.reports as r where role = $1 and expires <= {now} and ($2 or exists (
		select 1 from outfeed.reports n where n.role = r.role and n.owner = r.owner and n.name = r.name
		and (n.expires > {now} or (n.seen, n.session) > (r.seen, r.session))))`, r.Role, r.Transient)
}

func (r *Roster[T]) q(query string) string {
	return r.DB.Q(strings.ReplaceAll(query, "{now}", r.DB.Millis()))
}

// exec opens no transaction, so that a process that is paused midway holds no lock.
func (r *Roster[T]) exec(ctx context.Context, query string, args ...any) error {
	return sqldb.WhileBusy(ctx, func() error {
		_, err := r.DB.Pool.ExecContext(ctx, r.q(query), args...)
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
