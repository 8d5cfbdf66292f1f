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
	case isolate:
		return t.dialect().isolatedState(t)
	}
	return t.State("t")
}

func (t *Table) columns(id, state, position string) string {
	state = t.dialect().stateColumn(state)
	return fmt.Sprintf("%s as id, cast(%s as text) as tenant, %s as state, %s as key", id, t.TenantID("t"), state, position)
}

// bounded wraps a query whose OFFSET keeps the planner from computing the state twice.
func (t *Table) bounded(from string, maxState int) string {
	size := t.dialect().size("r.state")
	const query = "select r.id, r.tenant, case when %s <= %d then r.state else cast(%[1]s as text) end as state, r.key from %[3]s r"
	return t.guarded(fmt.Sprintf(query, size, maxState, from))
}

// lookupQuery finds the entities with the given ids through the primary key. It may also return a row
// twice, or one whose key is equal to an id without being spelled the same.
func (t *Table) lookupQuery(ids []string, maxState int, isolate bool) string {
	if isolate {
		t = t.Isolated()
	}
	var keys [][]string
	for _, id := range ids {
		if key, ok := t.split(id); ok {
			keys = append(keys, key)
		}
	}
	columns := t.columns(t.ID("t"), t.stateOf(maxState, isolate), "cast(null as text)")
	return t.bounded(t.dialect().byKeys(t, keys, columns, t.Live("t")), maxState)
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
	// Dead includes the rows that are not Live, with a null id, so that the work for a page is bounded too.
	Dead bool
	// Partial keeps only the rows of Partitions, which are quoted names. There may be none.
	Partial    bool
	Partitions []string
	// Isolate keeps an error in one row's values from failing the page. It is slow, and meant for a
	// second try after a [Table.RowFailure].
	Isolate bool
}

// PageQuery is the query for a page. It is for the caller to stop at p.Bytes.
func (t *Table) PageQuery(p Page) (string, error) {
	if p.Isolate {
		t = t.Isolated()
	}
	key := strings.Join(mapped(t.Key, func(c Column) string { return c.compared("t") }), ", ")
	conditions := []string{t.Live("t")}
	state := t.stateOf(p.MaxState, p.Isolate)
	if p.Dead {
		conditions[0] = t.dialect().keyed(t.Key, "t")
		state = "case when " + t.Live("t") + " then " + state + " end"
	}
	if p.After != "" {
		after, err := t.dialect().keyAt(t, p.After)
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
		t.columns(t.LiveID("t"), state, t.dialect().position(t, "t")), from, strings.Join(conditions, " and "), key, p.Rows), p.MaxState), nil
}

// ofTenants returns the exact condition, and if possible one that an index on the tenant can serve.
func (t *Table) ofTenants(tenants []string) []string {
	tenants = slices.DeleteFunc(slices.Clone(tenants), func(id string) bool { return id != "" && !fits(t.Tenant, id) })
	if len(tenants) == 0 {
		return []string{"false"}
	}
	in := func(left string, values []string) string { return left + " in (" + strings.Join(values, ", ") + ")" }
	conditions := []string{in(t.TenantID("t"), mapped(tenants, t.Literal))}
	if t.Tenant.Name == "" || slices.ContainsFunc(tenants, func(id string) bool { return id == "" || len(id) >= MaxChars }) {
		return conditions
	}
	if values := t.dialect().tenantValues(t, tenants); values != nil {
		conditions = append(conditions, in(t.Tenant.of("t"), values))
	}
	return conditions
}
