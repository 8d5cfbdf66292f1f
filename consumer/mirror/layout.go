package mirror

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/copytext"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// layout is a table together with the shape of the rows that the producer sends for it.
type layout struct {
	*target
	shape *pb.Table
	// fields has the table's column for each of the shape's.
	fields []*column
	// written marks the columns that a row fills, as row.filled does.
	written []byte
	// native says that every field is the text that this kind of database reads.
	native bool
}

// fit returns a permanent error with all the reasons why the table cannot hold a shape.
func (t *target) fit(ctx context.Context, q sqldb.Querier, shape *pb.Table) (*layout, error) {
	obstacles, err := t.db.obstacles(ctx, q, t.tableName)
	if err != nil {
		return nil, err
	}
	l := &layout{target: t, shape: shape, written: make([]byte, len(t.columns)), native: true}
	var missing []string
	for _, published := range shape.GetColumns() {
		c := t.byName[published.GetName()]
		l.fields = append(l.fields, c)
		l.native = l.native && !published.GetJson()
		switch {
		case c == nil:
			missing = append(missing, published.GetName())
		case c.unlock != "" && !c.isKey():
			obstacles = append(obstacles, obstacle{fmt.Sprintf("has the column %q, which cannot be updated", c.name), c.unlock})
		case !c.generated || c.isKey():
			l.written[c.index] = 1
		}
	}
	refuse := func(format string, args ...any) {
		obstacles = append(obstacles, obstacle{what: fmt.Sprintf(format, args...)})
	}
	if len(missing) > 0 {
		refuse("lacks the published columns %.100q", missing)
	}
	if len(t.key) == 0 {
		refuse("has no primary key")
	} else if !sameNames(names(t.key), shape.GetKeyColumns()) {
		refuse("has the primary key %q, which must be the producer's, %.100q", names(t.key), shape.GetKeyColumns())
	}
	for _, c := range t.columns {
		if c.notNull && !c.hasDefault && !c.generated && !c.isKey() && !slices.Contains(l.fields, c) {
			refuse("needs a default or NULL where its column %q is not published", c.name)
		}
	}
	if len(obstacles) > 0 {
		return nil, t.refusal(shape.GetEntityType(), obstacles)
	}
	for i, name := range shape.GetKeyColumns() {
		t.key[i] = t.byName[name]
	}
	return l, nil
}

func sameNames(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// refusal names all obstacles at once, and then the statements that remove them.
func (t *target) refusal(entityType string, obstacles []obstacle) error {
	var all, remedies []string
	for _, o := range obstacles {
		all = append(all, o.what)
		if o.remedy != "" {
			remedies = append(remedies, o.remedy+";")
		}
	}
	message := fmt.Sprintf("table %q cannot mirror type %q: it %s", t, entityType, strings.Join(all, "; it "))
	if len(remedies) > 0 {
		message += ". Run: " + strings.Join(remedies, " ")
	}
	return consumer.Permanent(errors.New(message))
}

// rejection is an entity that the table cannot take.
type rejection struct {
	entityType, id string
	err            error
}

func (r rejection) Error() string { return fmt.Sprintf("%q %.100q: %v", r.entityType, r.id, r.err) }

func (r rejection) Unwrap() error { return r.err }

func (l *layout) reject(id string, err error) rejection {
	return rejection{entityType: l.shape.GetEntityType(), id: id, err: err}
}

// decode reads the entities of a page that wanted is true of.
func (l *layout) decode(page *pb.Rows, wanted func(id string) bool) (c changes, rejected []rejection) {
	for _, id := range page.GetGoneIds() {
		r, err := l.keyRow(id)
		if err == nil && wanted(id) { // An id that is no key has no row.
			c.gone = append(c.gone, r)
		}
	}
	for _, u := range page.GetUnreadable() {
		if wanted(u.GetEntityId()) {
			rejected = append(rejected, l.reject(u.GetEntityId(), unfitf("the producer cannot send it: %s", u.GetReason())))
		}
	}
	for id, fields := range linesOf(page) {
		if !wanted(id) {
			continue
		}
		r, err := l.parse(id, fields)
		if err != nil {
			rejected = append(rejected, l.reject(id, err))
			continue
		}
		c.found = append(c.found, r)
	}
	return c, rejected
}

func everyID(string) bool { return true }

// linesOf yields each row's entity id, and its fields as they were sent.
func linesOf(page *pb.Rows) iter.Seq2[string, string] {
	return func(yield func(id, fields string) bool) {
		for line := range strings.Lines(string(page.GetLines())) {
			id, fields, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
			if !yield(copytext.Unescape(id), fields) {
				return
			}
		}
	}
}

// idsOf returns the id of every entity in a page.
func idsOf(page *pb.Rows) []string {
	ids := slices.Clone(page.GetGoneIds())
	for _, u := range page.GetUnreadable() {
		ids = append(ids, u.GetEntityId())
	}
	for id := range linesOf(page) {
		ids = append(ids, id)
	}
	return ids
}

// parse takes the key from the id, as a deletion must.
func (l *layout) parse(id, fields string) (row, error) {
	r := row{id: id, values: make([]any, len(l.columns)), filled: l.written}
	if err := l.setKey(r); err != nil {
		return r, err
	}
	if n := strings.Count(fields, "\t") + 1; n != len(l.fields) {
		return r, unfitf("the producer sent %d values for %d columns", n, len(l.fields))
	}
	for i, c := range l.fields {
		var field string
		field, fields, _ = strings.Cut(fields, "\t")
		if c.isKey() || c.generated || field == copytext.Null {
			continue
		}
		value, err := l.convert(c, copytext.Unescape(field), l.shape.GetColumns()[i].GetJson())
		if err != nil {
			return r, err
		}
		r.values[c.index] = value
	}
	return r, nil
}

func (l *layout) convert(c *column, text string, isJSON bool) (any, error) {
	switch {
	case !isJSON:
		return l.db.fromText(c, text)
	case strings.TrimSpace(text) == "null": // JSON's, since NULL has a field of its own
		return text, nil
	}
	return l.db.fromJSON(c, gjson.Parse(text))
}

// formatFor asks for a table's values as their database's own text, except where the column that the user
// has declared is of another type, which may not read that.
func (t *target) formatFor(shape *pb.Table) *pb.RowFormat {
	format := &pb.RowFormat{Database: t.db.Name()}
	if shape.GetDatabase() != t.db.Name() {
		return format
	}
	for _, published := range shape.GetColumns() {
		c := t.byName[published.GetName()]
		if c != nil && !slices.ContainsFunc(published.GetTypes(), func(given *pb.ColumnType) bool { return t.db.reads(c, given) }) {
			format.JsonColumns = append(format.JsonColumns, c.name)
		}
	}
	return format
}
