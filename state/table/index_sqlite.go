package table

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Index is a unique index on SQLite that is partial or has expressions. Its SQL names columns without a table.
type Index struct {
	Name  string `json:"name"`
	Terms []Term `json:"terms"`
	// Where is "true" unless the index is partial.
	Where string `json:"where"`
	// Columns includes every column that the SQL names.
	Columns []string `json:"columns"`
}

// Term is one of the expressions that an Index orders by.
type Term struct {
	SQL       string `json:"sql"`
	Collation string `json:"collation"`
}

// loadIndexes finds the unique indexes that loadUnique leaves out. SQLite has only their text.
func (c *catalog) loadIndexes(ctx context.Context, q sqldb.Querier) error {
	const query = `select l.name, m.sql, x.seqno, x.coll
		from pragma_index_list(?1) l, sqlite_master m, pragma_index_xinfo(l.name) x
		where l."unique" and (l.partial or exists (select 1 from pragma_index_info(l.name) where name is null))
			and m.type = 'index' and m.name = l.name and x.key
		order by l.name, x.seqno`
	type part struct {
		index, sql, collation string
		place                 int
	}
	parts, err := sqldb.All(ctx, q, func(p *part) []any { return []any{&p.index, &p.sql, &p.place, &p.collation} }, query, c.Name)
	if err != nil {
		return err
	}
	for _, p := range parts {
		if p.place == 0 {
			c.Indexes = append(c.Indexes, c.parseIndex(p.index, p.sql))
		}
		terms := c.Indexes[len(c.Indexes)-1].Terms
		if p.place >= len(terms) {
			return Problemf("the definition of index %q of table %q is not understood", p.index, c)
		}
		terms[p.place].Collation = p.collation
	}
	return nil
}

var (
	sqliteToken = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?(?:\*/|$)|(?:'[^']*')+|(?:"[^"]*")+|(?:` + "`[^`]*`" + `)+|\[[^\]]*\]|[\w$\x{80}-\x{10FFFF}]+|.`)
	sortOrder   = regexp.MustCompile(`(?i)\b(asc|desc)$`)
)

// parseIndex splits CREATE UNIQUE INDEX name ON table (terms) WHERE condition.
func (c *catalog) parseIndex(name, sql string) Index {
	index := Index{Name: name, Where: "true"}
	tokens := c.unqualified(sqliteToken.FindAllString(sql, -1))
	tokens = tokens[slices.Index(tokens, "(")+1:]
	for _, column := range Names(c.Columns) {
		if slices.ContainsFunc(tokens, func(token string) bool { return spells(token, column) }) {
			index.Columns = append(index.Columns, column)
		}
	}
	start, depth := 0, 1
	for i := 0; depth > 0 && i < len(tokens); i++ {
		switch tokens[i] {
		case "(":
			depth++
		case ")":
			depth--
		}
		if depth == 0 || depth == 1 && tokens[i] == "," {
			term := strings.TrimSpace(strings.Join(tokens[start:i], ""))
			index.Terms = append(index.Terms, Term{SQL: sortOrder.ReplaceAllString(term, "")})
			start = i + 1
		}
	}
	if rest := strings.TrimSpace(strings.Join(tokens[start:], "")); len(rest) > len("where") {
		index.Where = strings.TrimRight(rest[len("where"):], ";")
	}
	return index
}

// unqualified drops comments, and the names of the table and the database before a column's.
func (c *catalog) unqualified(tokens []string) []string {
	var kept []string
	for _, token := range tokens {
		last := len(kept) - 1
		switch {
		case isComment(token):
			kept = append(kept, " ")
		case token == "." && last >= 0 && (spells(kept[last], c.Name) || spells(kept[last], "main")):
			kept = kept[:last]
		default:
			kept = append(kept, token)
		}
	}
	return kept
}

// spells reports whether a token is the name, bare or in any of SQLite's quotes.
func spells(token, name string) bool {
	forms := []string{name, sqldb.Quote(name), "[" + name + "]", "`" + strings.ReplaceAll(name, "`", "``") + "`"}
	return slices.ContainsFunc(forms, func(form string) bool { return strings.EqualFold(token, form) })
}
