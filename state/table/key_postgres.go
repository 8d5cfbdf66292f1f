package table

import (
	"fmt"
	"strings"
)

func (postgres) byKeys(t *Table, keys [][]string, columns, condition string) string {
	var arrays, names []string
	conditions := []string{condition}
	for i, c := range t.Key {
		arrays = append(arrays, t.postgresArray(mapped(keys, func(key []string) string { return key[i] })))
		names = append(names, fmt.Sprintf("c%d", i))
		conditions = append(conditions, c.compared("t")+" = "+t.postgresCast(c, "k."+names[i]))
	}
	return fmt.Sprintf("unnest(%s) k (%s) cross join lateral (select %s from %s t where %s offset 0)",
		strings.Join(arrays, ", "), strings.Join(names, ", "), columns, t.Quoted(), strings.Join(conditions, " and "))
}

func (postgres) position(t *Table, row string) string { return "'k' || " + t.ID(row) }

func (postgres) keyAt(t *Table, position string) ([]string, error) {
	id, marked := strings.CutPrefix(position, "k")
	parts, ok := t.split(id)
	if !marked || !ok {
		return nil, ErrPosition
	}
	for i, part := range parts {
		parts[i] = t.postgresCast(t.Key[i], t.Literal(part))
	}
	return parts, nil
}

func (postgres) tenantValues(t *Table, tenants []string) []string {
	if _, checked := checkedTypes[t.Tenant.Kind]; !checked || t.Tenant.Array {
		return nil
	}
	return mapped(tenants, func(id string) string { return t.postgresCast(t.Tenant, t.Literal(id)) })
}

// postgresCast converts text that passed [fits] to the column's type, or to null.
func (t *Table) postgresCast(c Column, text string) string {
	if typ, ok := checkedTypes[c.Kind]; ok && !c.Array {
		return text + "::" + typ
	}
	return t.Dialect.Q("outfeed.try_cast(") + text + ", null::" + c.Type + ")"
}

// checkedTypes are those whose values [fits] knows exactly, which spares the server an exception block for each.
var checkedTypes = map[Kind]string{Integer: "int8", Text: "text", UUID: "uuid"}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (t *Table) postgresArray(values []string) string {
	if len(values) == 0 {
		return "'{}'::text[]"
	}
	return t.Literal(`{"`+strings.Join(mapped(values, arrayEscaper.Replace), `","`)+`"}`) + "::text[]"
}
