package table

import (
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// rowFailures are the classes of SQLSTATE that the function try_state in the migrations catches.
var rowFailures = []string{"0A", "22", "23", "38", "54", "P0", "XX"}

func (postgres) rowFailure(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(rowFailures, func(class string) bool { return strings.HasPrefix(refusal.Code, class) })
}

func (postgres) lockRefused(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == "55P03" // lock_not_available
}

func (postgres) statement(t *Table, query string, mostBytes int) (string, []any) {
	return t.Dialect.Q(`select * from outfeed.read_rows_nowait($1, $2, nullif($3::bigint, 0))`), []any{query, t.Operators, mostBytes}
}

func (postgres) stateColumn(state string) string { return state + ` collate "C"` }

func (postgres) size(state string) string { return "octet_length(" + state + ")" }

func (postgres) validState(state []byte) []byte { return state }

func (postgres) isolatedState(t *Table) string { return t.tryOn("t", t.State("t")) }

// tryOn computes a text from a row, as t, with a query of its own. After an error it is unreadableState.
func (t *Table) tryOn(row, text string) string {
	query := "select " + text + " from " + t.Quoted() + " t where t.tableoid = $1 and t.ctid = $2"
	return t.Dialect.Q("outfeed.try_state(") + t.Literal(query) + ", " + row + ".tableoid, " + row + ".ctid)"
}

// postgresUnion stands for the table with the rows of only some partitions. Each may have its columns in
// another order.
func (t *Table) postgresUnion(partitions []string) string {
	columns := mapped(slices.Compact(slices.Sorted(slices.Values(Names(t.Used())))), sqldb.Quote)
	selects := mapped(partitions, func(name string) string {
		return "select tableoid, ctid, " + strings.Join(columns, ", ") + " from only " + name
	})
	return "(" + strings.Join(selects, " union all ") + ")"
}
