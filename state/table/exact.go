package table

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/sqldb"
)

const (
	// MaxLineBytes bounds an exact row.
	MaxLineBytes = 64 << 20
	// The size of a row is not known until it is read, so queries begin small and grow.
	firstQueryRows = 8
	queryGrowth    = 16
	mostQueryRows  = 16384
	// overshoot is how far a query's rows may exceed the room for them before it is broken off.
	overshoot = 8 << 20
)

var (
	// ErrBrokenOff means that rows were far larger than those before. What was returned is valid, but the
	// transaction is lost.
	ErrBrokenOff = errors.New("the read was broken off")
	// ErrRowFailed means that a read may have failed for one row. Try again in a new transaction, with Isolate.
	ErrRowFailed = errors.New("a row cannot be read")
)

// exactDialect is how one kind of database gives up its rows exactly.
type exactDialect interface {
	columnTypes(ctx context.Context, q sqldb.Querier, tables []*Table) ([]columnType, error)
	estimateRows(ctx context.Context, q sqldb.Querier, t *Table) (int64, error)
	// holds reports whether a key's column may hold a text that passed [fits].
	holds(c Column, text string) bool
	// copyPage adds the rows t that the clauses after FROM select.
	copyPage(ctx context.Context, conn *sql.Conn, r *ExactReader, clauses string, c *collector) error
	// copyKeys adds the rows t that have one of the keys and meet condition, in the keys' order.
	copyKeys(ctx context.Context, conn *sql.Conn, r *ExactReader, keys []askedKey, condition string, c *collector) error
}

var exactDialects = map[string]exactDialect{"postgres": postgres{}, "sqlite": sqlite{}}

func (t *Table) exact() exactDialect { return exactDialects[t.Dialect.Name()] }

// askedKey is the text of each key column in the id at an index.
type askedKey struct {
	index int
	parts []string
}

// ExactReader reads a table's rows without loss, as lines in the text format of PostgreSQL's COPY: the
// entity id, and then the fields. On PostgreSQL the transaction must have [ExactSettings].
// It learns the size of the rows, and is not safe for concurrent use.
type ExactReader struct {
	Table  *Table
	Fields []Field
	// Tenants keeps only these tenants' entities, unless it is empty.
	Tenants []string
	// Parts keeps only the rows of the PostgreSQL partitions with these OIDs, unless it is empty. A query
	// reads a partition that was attached after its snapshot.
	Parts []int64
	// Isolate keeps one row from failing a read. It is slow.
	Isolate bool

	// lastRows and lastBytes are of the last query that found any row.
	lastRows, lastBytes int
}

// Page returns about room bytes of the rows that follow a position, in key order, in at least one piece.
// It reports whether they are the last.
func (r *ExactReader) Page(ctx context.Context, conn *sql.Conn, after string, room int) (pieces []Rows, done bool, err error) {
	t := r.Table
	key := strings.Join(mapped(t.Key, func(c Column) string { return c.compared("t") }), ", ")
	c := collector{limit: room + overshoot, piece: Rows{Position: after}}
	for !done && err == nil && c.size+r.rowBytes() <= max(room, r.rowBytes()) {
		condition := r.visible()
		if c.piece.Position != "" {
			from, err := t.dialect().keyAt(t, c.piece.Position)
			if err != nil {
				return nil, false, err
			}
			condition += " and (" + key + ") > (" + strings.Join(from, ", ") + ")"
		}
		before, limit := c, r.queryRows(room-c.size)
		err = t.exact().copyPage(ctx, conn, r, fmt.Sprintf("where %s order by %s limit %d", condition, key, limit), &c)
		r.learn(before, c)
		done = err == nil && c.rows-before.rows < limit
	}
	return c.finish(), done, err
}

// Lookup returns what the entities with these ids are, which must differ. It stops at about room bytes,
// and answers at least one id.
func (r *ExactReader) Lookup(ctx context.Context, conn *sql.Conn, ids []string, room int) ([]Rows, error) {
	c := collector{limit: room + overshoot, asked: ids, settled: make([]bool, len(ids))}
	var err error
	for err == nil && c.next < len(ids) && (c.next == 0 || c.size < room) {
		before, end := c, min(len(ids), c.next+r.queryRows(room-c.size))
		keys := make([]askedKey, 0, end-c.next)
		for i := c.next; i < end; i++ {
			parts, valid := r.keyOf(ids[i])
			c.settled[i] = !valid
			if valid {
				keys = append(keys, askedKey{index: i, parts: parts})
			}
		}
		if len(keys) > 0 {
			err = r.Table.exact().copyKeys(ctx, conn, r, keys, r.visible(), &c)
		}
		if err == nil {
			c.next = end
		}
		r.learn(before, c)
	}
	return c.finish(), err
}

func (r *ExactReader) keyOf(id string) ([]string, bool) {
	t := r.Table
	parts, valid := t.split(id)
	valid = valid && utf8.ValidString(id) // SQLite stores any bytes as an event's entity id
	for i, part := range parts {
		valid = valid && t.exact().holds(t.Key[i], part)
	}
	return parts, valid
}

// visible is true of a row t that is an entity of one of the tenants.
func (r *ExactReader) visible() string {
	t := r.Table
	if r.Isolate {
		t = t.Isolated()
	}
	conditions := []string{t.Live("t")}
	if len(r.Tenants) > 0 {
		conditions = slices.Concat(conditions, t.ofTenants(r.Tenants))
	}
	if len(r.Parts) > 0 {
		conditions = append(conditions, "t.tableoid in ("+strings.Join(mapped(r.Parts, func(id int64) string { return fmt.Sprint(id) }), ", ")+")")
	}
	return strings.Join(conditions, " and ")
}

func (r *ExactReader) rowBytes() int { return 1 + r.lastBytes/max(1, r.lastRows) }

// queryRows is how many rows to ask for next.
func (r *ExactReader) queryRows(room int) int {
	return max(1, min(room/r.rowBytes(), max(firstQueryRows, queryGrowth*r.lastRows), mostQueryRows))
}

// learn takes note of one query. A few rows outweigh many only if they are much larger.
func (r *ExactReader) learn(before, after collector) {
	rows, size := max(after.rows-before.rows, after.next-before.next), after.size-before.size
	if rows >= r.lastRows || rows > 0 && size/rows > 2*r.rowBytes() || size > r.lastBytes/2 {
		r.lastRows = rows
		r.lastBytes = size
	}
}
