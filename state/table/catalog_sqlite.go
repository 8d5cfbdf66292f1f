package table

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// What a SQLite column can hold, by its declared type. All but a rowid can also hold a blob.
const (
	affinityRowID   = "rowid"   // integers only
	affinityText    = "text"    // no numbers
	affinityNumeric = "numeric" // no text that looks like a number
	affinityNone    = "any"
)

var sqliteText = regexp.MustCompile(`char|clob|text`)

type sqlite struct{}

func (sqlite) boolean(c Column) Column {
	c.Kind = Bool
	return c
}

func (sqlite) load(ctx context.Context, q sqldb.Querier, c *catalog) error {
	var isTable bool
	var encoding string
	const find = `select type = 'table' and rootpage > 0, (select * from pragma_encoding) from sqlite_master where name = ?1 and type <> 'trigger'`
	switch err := q.QueryRowContext(ctx, find, c.Name).Scan(&isTable, &encoding); {
	case errors.Is(err, sql.ErrNoRows):
		return Problemf("there is no table %q (names are exact and unquoted)", c)
	case err != nil:
		return err
	case !isTable:
		return Problemf("%q is not a table: views and virtual tables cannot be tracked", c)
	case c.Name == c.Dialect.Q("outfeed.events"), c.Name == c.Dialect.Q("outfeed.tracks"):
		return Problemf("table %q is the feed's own", c)
	case encoding != "UTF-8":
		return Problemf("the database's encoding is %s; tracking needs UTF-8", encoding)
	}

	fields := func(c *Column) []any { return []any{&c.Name, &c.Type} }
	declared, err := sqldb.All(ctx, q, fields, `select name, lower(type) from pragma_table_xinfo(?1) order by cid`, c.Name)
	if err != nil {
		return err
	}
	c.Columns = mapped(declared, sqliteColumn)
	if c.key, err = sqldb.Column[string](ctx, q, `select name from pragma_table_xinfo(?1) where pk > 0 order by pk`, c.Name); err != nil {
		return err
	}
	c.Generated, err = sqldb.Column[string](ctx, q, `select name from pragma_table_xinfo(?1) where hidden order by cid`, c.Name)
	if err != nil {
		return err
	}
	if err := c.loadIndexes(ctx, q); err != nil {
		return err
	}
	if len(c.key) == 0 {
		parts, err := sqldb.All(ctx, q, (*keyPart).fields, sqliteStandIns, c.Name)
		if err != nil {
			return err
		}
		c.standIns = groupKeys(parts)
	}
	return c.loadUnique(ctx, q)
}

// sqliteStandIns leaves out an index that may compare otherwise than its columns do.
const sqliteStandIns = `select x.seqno, x.name from pragma_index_list(?1) l, pragma_index_info(l.name) x
	where l."unique" and not l.partial
		and not exists (select 1 from pragma_index_info(l.name) i
			where not exists (select 1 from pragma_table_xinfo(?1) c where c.cid = i.cid and c."notnull"))
		and not exists (select 1 from sqlite_master m where m.type = 'index' and m.name = l.name and m.sql like '% collate %')
	order by (select i.cid from pragma_index_info(l.name) i where i.seqno = 0), l.name, x.seqno`

func sqliteColumn(declared Column) Column {
	c, typ := Column{Name: declared.Name, Type: affinityNumeric}, declared.Type
	switch {
	case strings.Contains(typ, "int"):
	case sqliteText.MatchString(typ):
		c.Type = affinityText
	case typ == "", typ == "any", strings.Contains(typ, "blob"):
		c.Type = affinityNone
	}
	switch {
	case strings.HasSuffix(typ, "[]"):
		c.Array = true
	case strings.HasPrefix(typ, "bool"):
		c.Kind = Bool
	case strings.HasPrefix(typ, "json"):
		c.Kind = JSON
	case strings.HasPrefix(typ, "datetime"), strings.HasPrefix(typ, "timestamp"):
		c.Kind = Time
	case typ == "date":
		c.Kind = Date
	}
	return c
}

// loadUnique leaves out partial indexes and those on expressions.
func (c *catalog) loadUnique(ctx context.Context, q sqldb.Querier) error {
	const query = `select x.seqno, l.origin = 'pk', x.name, x.coll from pragma_index_list(?1) l, pragma_index_xinfo(l.name) x
		where l."unique" and not l.partial and x.key and not exists (select 1 from pragma_index_info(l.name) where name is null)
		order by l.name, x.seqno`
	type part struct {
		Collated
		place   int
		primary bool
	}
	parts, err := sqldb.All(ctx, q, func(p *part) []any { return []any{&p.place, &p.primary, &p.Name, &p.Collation} }, query, c.Name)
	if err != nil {
		return err
	}
	for _, p := range parts {
		if p.place == 0 {
			c.Unique = append(c.Unique, nil)
		}
		last := len(c.Unique) - 1
		c.Unique[last] = append(c.Unique[last], p.Collated)
	}
	// The one primary key without an index is the rowid under another name.
	if len(c.key) == 1 && !slices.ContainsFunc(parts, func(p part) bool { return p.primary }) {
		c.Columns[slices.Index(Names(c.Columns), c.key[0])].Type = affinityRowID
		c.Unique = append(c.Unique, []Collated{{Name: c.key[0], Collation: "BINARY"}})
	}
	return nil
}

// HasRowID reports whether the key is a SQLite rowid.
func (t *Table) HasRowID() bool { return t.Key[0].Type == affinityRowID }
