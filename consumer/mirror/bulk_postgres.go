package mirror

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/outfeed/outfeed/internal/copytext"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

func (postgres) keepsVersions() bool { return true }

func (postgres) bulkInsert(ctx context.Context, tx sqldb.Querier, l *layout, page *pb.Rows) (done bool, err error) {
	if slices.ContainsFunc(l.fields, func(c *column) bool { return c.generated }) {
		return false, nil
	}
	err = copyIn(ctx, tx, l.quoted()+" ("+quotedNames(l.fields)+")", appendLines(nil, "", page))
	if err != nil {
		return false, fmt.Errorf("writing to table %q: %w", l.target, err)
	}
	return true, nil
}

// appendLines writes a page's rows for COPY, with a prefix in place of their ids.
func appendLines(data []byte, prefix string, page *pb.Rows) []byte {
	data = slices.Grow(data, len(page.GetLines()))
	for line := range bytes.Lines(page.GetLines()) {
		_, fields, _ := bytes.Cut(line, []byte("\t"))
		data = append(append(data, prefix...), fields...)
	}
	return data
}

func copyIn(ctx context.Context, tx sqldb.Querier, into string, data []byte) error {
	conn, err := connOf(tx)
	if err != nil || len(data) == 0 {
		return err
	}
	return conn.Raw(func(driver any) error {
		own, err := sqldb.PgxOf(driver)
		if err != nil {
			return err
		}
		_, err = own.PgConn().CopyFrom(ctx, bytes.NewReader(data), "copy "+into+" from stdin (encoding 'UTF8')")
		return err
	})
}

// incoming is a temporary table with a column c0, c1… for each field, and before them the column n. That
// is twice the number of the row's page, plus 1 unless the entity is gone, so that the last word has the highest.
const incoming = "pg_temp.outfeed_incoming"

// bulkMerge copies all pages to a temporary table, and merges the last word on each key in one statement.
func (postgres) bulkMerge(ctx context.Context, tx sqldb.Querier, l *layout, all pages, whole bool) (done bool, err error) {
	var allowed bool
	err = tx.QueryRowContext(ctx, `select has_database_privilege(current_database(), 'temporary')`).Scan(&allowed)
	if err != nil || !allowed {
		return false, err
	}
	// They are selected from the table, to have its collations.
	var columns []string
	for i, c := range l.fields {
		columns = append(columns, fmt.Sprintf("%s::%s as c%d", c.of("t"), c.base, i))
	}
	err = sqldb.ExecAll(ctx, tx, fmt.Sprintf("create table %s as select 0 as n, %s from %s as t with no data", incoming, join(columns), l.quoted()))
	if err == nil {
		err = copyPages(ctx, tx, l, all)
	}
	if err == nil {
		err = sqldb.ExecAll(ctx, tx, "analyze "+incoming+" (n, "+join(incomingKey(l, ""))+")", "set local work_mem = '64MB'")
	}
	if err == nil && whole {
		err = sqldb.ExecAll(ctx, tx, fmt.Sprintf("delete from %s as t where not exists (select from %s as u where %s)", l.quoted(), incoming, incomingMatch(l)))
	}
	if err == nil {
		err = sqldb.ExecAll(ctx, tx, mergeStatement(l), "drop table "+incoming)
	}
	if err != nil {
		return false, fmt.Errorf("writing to table %q: %w", l.target, err)
	}
	return true, nil
}

func copyPages(ctx context.Context, tx sqldb.Querier, l *layout, all pages) error {
	// An entity that cannot be read fails the merge, unless a later page has it.
	unreadable := map[string]string{}
	var data []byte
	n := 0
	for page, err := range all {
		if err != nil {
			return err
		}
		if len(unreadable) > 0 {
			for _, id := range idsOf(page) {
				delete(unreadable, id)
			}
		}
		for _, u := range page.GetUnreadable() {
			unreadable[u.GetEntityId()] = u.GetReason()
		}
		data = data[:0]
		for _, r := range l.keyRows(page.GetGoneIds()) {
			data = strconv.AppendInt(data, int64(n), 10)
			for _, c := range l.fields {
				field := copytext.Null
				if text, ok := r.values[c.index].(string); ok {
					field = copytext.Escape(text)
				}
				data = append(append(data, '\t'), field...)
			}
			data = append(data, '\n')
		}
		data = appendLines(data, strconv.Itoa(n+1)+"\t", page)
		if err := copyIn(ctx, tx, incoming, data); err != nil {
			return err
		}
		n += 2
	}
	if len(unreadable) > 0 {
		return unfitf("the producer cannot send %d rows", len(unreadable))
	}
	return nil
}

// incomingKey lists the key's columns in incoming, each after a prefix.
func incomingKey(l *layout, prefix string) (key []string) {
	for _, c := range l.key {
		key = append(key, fmt.Sprint(prefix, "c", slices.Index(l.fields, c)))
	}
	return key
}

// incomingMatch is true of the table's row t that has the key of u.
func incomingMatch(l *layout) string {
	var own []string
	for _, c := range l.key {
		own = append(own, c.compared())
	}
	return "(" + join(own) + ") = (" + join(incomingKey(l, "u.")) + ")"
}

// mergeStatement has three parts, which touch different rows.
func mergeStatement(l *layout) string {
	var written []*column
	var values, set, old, given []string
	for i, c := range l.fields {
		if l.written[c.index] == 0 {
			continue
		}
		value := fmt.Sprint("u.c", i)
		written = append(written, c)
		values = append(values, value)
		if updatable(c) {
			set = append(set, c.quoted()+" = "+value)
			old = append(old, c.compared())
			given = append(given, value)
		}
	}
	update := "select"
	if len(set) > 0 {
		update = fmt.Sprintf("update %s as t set %s from u where u.n %% 2 = 1 and %s and not record_image_eq(row(%s), row(%s))",
			l.quoted(), join(set), incomingMatch(l), join(old), join(given))
	}
	return fmt.Sprintf(`with u as materialized (select distinct on (%[1]s) * from %[2]s order by %[1]s, n desc),
deleted as (delete from %[3]s as t using u where u.n %% 2 = 0 and %[4]s), updated as (%[5]s)
insert into %[3]s (%[6]s) overriding system value
select %[7]s from u where u.n %% 2 = 1 and not exists (select from %[3]s as t where %[4]s)`,
		join(incomingKey(l, "")), incoming, l.quoted(), incomingMatch(l), update, quotedNames(written), join(values))
}
