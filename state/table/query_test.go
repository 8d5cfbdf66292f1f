package table

import (
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/tests/dbtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The key's second column has its operators outside the search path, and the table has no statistics.
func TestReadsGoThroughThePrimaryKey(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		ctx := t.Context()
		d, err := sqldb.New(db, "")
		must(t, err)
		must(t, migrations.Feed.Apply(ctx, db, ""))
		address, day := "text", "'2024-01-01'"
		if d.Name() == "postgres" {
			address, day = "extensions.citext", "date '2024-01-01'"
			dbtest.Exec(t, db, `create schema extensions`, `create extension citext schema extensions`)
		}
		dbtest.Exec(t, db, `create table mails (day date, address `+address+`, primary key (day, address))`,
			`insert into mails with recursive n (i) as (select 1000 union all select i + 1 from n where i < 2999) select `+day+`, 'm' || i from n`)
		mails, err := Describe(ctx, d.Pool, d.Dialect, Definition{Name: "mails", Columns: []string{"address"}})
		must(t, err)
		ids := []string{`["2024-01-01","m1007"]`, `["2024-01-01","m2998"]`}
		first, _, err := mails.Read(ctx, d.Pool, Page{Rows: 1500})
		must(t, err)
		page := Page{After: first[1499].Position, Rows: 2}

		if d.Name() == "sqlite" {
			pageQuery, err := mails.PageQuery(page)
			must(t, err)
			for _, query := range []string{mails.lookupQuery(ids, 100, false), pageQuery} {
				steps, err := sqldb.All(ctx, d.Pool, func(s *string) []any { return []any{new(int), new(int), new(int), s} }, "explain query plan "+query)
				must(t, err)
				if plan := strings.Join(steps, "\n"); !strings.Contains(plan, "SEARCH t USING") || !strings.Contains(plan, "address") {
					t.Errorf("the plan is\n%s", plan)
				}
			}
			return
		}
		must(t, d.Snapshot(ctx, func(tx sqldb.Querier) error {
			rowsRead := func() (n int) {
				const query = `select pg_stat_get_xact_tuples_returned('mails'::regclass) + pg_stat_get_xact_tuples_returned('mails_pkey'::regclass)`
				must(t, tx.QueryRowContext(ctx, query).Scan(&n))
				return n
			}
			before := rowsRead()
			found, err := mails.Lookup(ctx, tx, ids, 100)
			must(t, err)
			listed, _, err := mails.Read(ctx, tx, page)
			if read := rowsRead() - before; len(found) != 2 || len(listed) != 2 || read < 4 || read > 10 {
				t.Errorf("found %d and listed %d rows by reading %d", len(found), len(listed), read)
			}
			return err
		}))
	})
}

func TestTriggersAndReadsShareTheirSettings(t *testing.T) {
	script, err := migrations.Feed.Script("postgres", "", 0)
	must(t, err)
	readRows := script[strings.LastIndex(script, ".read_rows(query text"):]
	header, _, _ := strings.Cut(readRows, "$$")
	for _, setting := range outputSettings {
		if !strings.Contains(header, setting) {
			t.Errorf("read_rows lacks the triggers' %s", setting)
		}
	}
}

// A page token comes from a client, and its position is written into a query.
func TestPositionsAreChecked(t *testing.T) {
	var tables []*Table
	for name, key := range map[string]Column{"sqlite": {Name: "id", Type: affinityNone}, "postgres": {Name: "id", Kind: Integer}} {
		d, err := sqldb.NewDialect(name, "")
		must(t, err)
		tables = append(tables, &Table{Dialect: d, Key: []Column{key}})
	}
	for _, position := range []string{"n", "n1 or 1", "t6", "t61'", "bzz", "n1,n2", ",", "x", "k", "k1'", "1"} {
		for _, table := range tables {
			if query, err := table.PageQuery(Page{After: position}); err == nil {
				t.Errorf("position %q gave %s", position, query)
			}
		}
	}
}
