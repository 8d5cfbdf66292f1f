package table

import (
	"fmt"
	"slices"
	"strings"
)

// The queries here have no parameters and four columns: id, tenant, state and key, which is the
// position. A state is not computed if maxState is 0. One that exceeds maxState bytes is replaced by its
// size in decimal, so that it still counts as read, and one that raised an error by unreadableState.

const unreadableState = "0"

// stateOf is the state of the row t. With isolate, an error in one row's values fails no other row.
func (t *Table) stateOf(maxState int, isolate bool) string {
	switch {
	case maxState == 0:
		return "cast(null as text)"
	case isolate && t.Dialect.Postgres:
		return t.postgresIsolatedState()
	}
	return t.State("t")
}

func (t *Table) columns(id, state, position string) string {
	if t.Dialect.Postgres {
		state += ` collate "C"`
	}
	return fmt.Sprintf("%s as id, cast(%s as text) as tenant, %s as state, %s as key", id, t.TenantID("t"), state, position)
}

// bounded wraps a query whose OFFSET keeps the planner from computing the state twice.
func (t *Table) bounded(from string, maxState int) string {
	size := t.Dialect.Pick("octet_length(r.state)", "length(cast(r.state as blob))")
	return fmt.Sprintf("select r.id, r.tenant, case when %s <= %d then r.state else cast(%[1]s as text) end as state, r.key from %[3]s r",
		size, maxState, from)
}

// lookupQuery finds the entities with the given ids through the primary key. It may also return a row
// twice, or one whose key is equal to an id without being spelled the same.
func (t *Table) lookupQuery(ids []string, maxState int, isolate bool) string {
	var keys [][]string
	for _, id := range ids {
		if key, ok := t.split(id); ok {
			keys = append(keys, key)
		}
	}
	columns := t.columns(t.ID("t"), t.stateOf(maxState, isolate), "cast(null as text)")
	conditions := []string{t.Live("t")}
	if t.Dialect.Postgres {
		var arrays, names []string
		for i, c := range t.Key {
			arrays = append(arrays, t.postgresArray(mapped(keys, func(key []string) string { return key[i] })))
			names = append(names, fmt.Sprintf("c%d", i))
			conditions = append(conditions, c.compared("t")+" = "+t.postgresCast(c, "k."+names[i]))
		}
		return t.bounded(fmt.Sprintf("unnest(%s) k (%s) cross join lateral (select %s from %s t where %s offset 0)",
			strings.Join(arrays, ", "), strings.Join(names, ", "), columns, t.Quoted(), strings.Join(conditions, " and ")), maxState)
	}

	// The row of nulls finds nothing, and makes the statement valid without any key.
	rows := []string{strings.Repeat(", null", len(t.Key))[2:]}
	for _, key := range keys {
		rows = append(rows, t.sqliteRows(key)...)
	}
	for i, c := range t.Key {
		conditions = append(conditions, fmt.Sprintf("%s = k.column%d", c.of("t"), i+1))
	}
	return t.bounded(fmt.Sprintf("(select %s from (values (%s)) k cross join %s t where %s limit -1 offset 0)",
		columns, strings.Join(rows, "), ("), t.Quoted(), strings.Join(conditions, " and ")), maxState)
}

// sqliteRows returns every combination of the candidates for a key's columns.
func (t *Table) sqliteRows(key []string) []string {
	rows := t.sqliteCandidates(t.Key[0], key[0])
	for i := 1; i < len(key); i++ {
		var longer []string
		for _, value := range t.sqliteCandidates(t.Key[i], key[i]) {
			longer = append(longer, mapped(rows, func(row string) string { return row + ", " + value })...)
		}
		rows = longer
	}
	return rows
}

// Page asks for the rows that follow a position, in key order.
type Page struct {
	// After is a row's Position, or empty for the start.
	After string
	// Rows and Bytes bound the page. It ends with the row that reaches either.
	Rows, Bytes int
	// MaxState is the size beyond which a state is left out. With 0, all are.
	MaxState int
	// Tenants keeps only these tenants' entities, unless it is empty.
	Tenants []string
	// Dead includes the soft-deleted rows, with a null id, so that the work for a page is bounded too.
	Dead bool
	// Partial keeps only the rows of Partitions, which are quoted names. There may be none.
	Partial    bool
	Partitions []string
	// Isolate keeps an error in one row's values from failing the page. It is slow, and meant for a
	// second try after a [RowFailure].
	Isolate bool
}

// PageQuery is the query for a page. It is for the caller to stop at p.Bytes.
func (t *Table) PageQuery(p Page) (string, error) {
	key := strings.Join(mapped(t.Key, func(c Column) string { return c.compared("t") }), ", ")
	conditions := []string{t.Live("t")}
	state := t.stateOf(p.MaxState, p.Isolate)
	if p.Dead {
		conditions[0] = t.keyed("t")
		state = "case when " + t.Live("t") + " then " + state + " end"
	}
	if p.After != "" {
		after, err := t.keyAt(p.After)
		if err != nil {
			return "", err
		}
		conditions = append(conditions, "("+key+") > ("+strings.Join(after, ", ")+")")
	}
	if len(p.Tenants) > 0 {
		conditions = append(conditions, t.ofTenants(p.Tenants)...)
	}
	from := t.Quoted()
	if len(p.Partitions) > 0 {
		from = t.postgresUnion(p.Partitions)
	} else if p.Partial {
		conditions = append(conditions, "false")
	}
	return t.bounded(fmt.Sprintf("(select %s from %s t where %s order by %s limit %d offset 0)",
		t.columns(t.LiveID("t"), state, t.position("t")), from, strings.Join(conditions, " and "), key, p.Rows), p.MaxState), nil
}

// ofTenants returns the exact condition, and if possible one that an index on the tenant can serve.
func (t *Table) ofTenants(tenants []string) []string {
	tenants = slices.DeleteFunc(slices.Clone(tenants), func(id string) bool { return id != "" && !fits(t.Tenant, id) })
	if len(tenants) == 0 {
		return []string{"false"}
	}
	in := func(left string, values []string) string { return left + " in (" + strings.Join(values, ", ") + ")" }
	conditions := []string{in(t.TenantID("t"), mapped(tenants, t.Literal))}
	_, checked := checkedTypes[t.Tenant.Kind]
	switch {
	case t.Tenant.Name == "", slices.ContainsFunc(tenants, func(id string) bool { return id == "" || len(id) >= MaxChars }):
	case !t.Dialect.Postgres:
		values := mapped(tenants, func(id string) []string { return t.sqliteCandidates(t.Tenant, id) })
		conditions = append(conditions, in(t.Tenant.of("t"), slices.Concat(values...)))
	case checked && !t.Tenant.Array:
		values := mapped(tenants, func(id string) string { return t.postgresCast(t.Tenant, t.Literal(id)) })
		conditions = append(conditions, in(t.Tenant.of("t"), values))
	}
	return conditions
}
