package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// tableName is exact and unquoted. The schema is empty where the database has none.
type tableName struct{ schema, name string }

func (n tableName) String() string {
	if n.schema == "" {
		return n.name
	}
	return n.schema + "." + n.name
}

func (n tableName) quoted() string {
	if n.schema == "" {
		return sqldb.Quote(n.name)
	}
	return sqldb.Quote(n.schema) + "." + sqldb.Quote(n.name)
}

// claimed is the table as a [consumer.Traits.Target]: one text for all of its names.
func (n tableName) claimed() string { return "table " + n.quoted() }

// kind is a group of types whose values need the same care.
type kind string

const (
	kindInteger kind = "integer"
	kindNumber  kind = "number"
	kindUUID    kind = "uuid"
	kindJSON    kind = "json"
	kindRecord  kind = "record"
)

// column is a column of the mirror's table.
type column struct {
	name string
	// index is its place among the table's columns, from 0, and keyPlace that in the primary key, from 1.
	index, keyPlace int
	// declared is its type as SQL. base is what holds its values: on PostgreSQL the type under any domain,
	// without a length, and on SQLite an affinity.
	declared, base string
	// kind is that of the elements if it is an array.
	kind          kind
	array, domain bool

	notNull, hasDefault, generated bool
	// unlock is the statement that lets it be updated, if it cannot be.
	unlock string
}

func (c *column) isKey() bool { return c.keyPlace > 0 }

func (c *column) quoted() string { return sqldb.Quote(c.name) }

func (c *column) of(alias string) string { return alias + "." + c.quoted() }

// compared is the column of the table t as an operand. PostgreSQL finds no operator for a domain over an enum.
func (c *column) compared() string {
	if c.domain {
		return c.of("t") + "::" + c.base
	}
	return c.of("t")
}

func names(columns []*column) []string {
	all := make([]string, len(columns))
	for i, c := range columns {
		all[i] = c.name
	}
	return all
}

// obstacle is something that a table has, and the statement that removes it if there is one.
type obstacle struct{ what, remedy string }

// trigger has the name of its function too, or its own again where triggers have none.
type trigger struct{ name, function string }

// target is a table of the mirror's, and what the producer says of the type that fills it.
type target struct {
	tableName
	db      database
	columns []*column
	byName  map[string]*column
	// key is in the order of an entity id.
	key []*column
	// listed says that the producer knows the type, and tracking is nil unless triggers produce it.
	listed   bool
	tracking *pb.Tracking
	// visibleTenants are those of the mirror's token, or none if it sees all.
	visibleTenants []string
}

var errNoTable = errors.New("is not a table")

// describe returns a target without columns if there is no such table.
func (d database) describe(ctx context.Context, q sqldb.Querier, name tableName) (*target, error) {
	columns, err := d.columns(ctx, q, name)
	if errors.Is(err, errNoTable) {
		return nil, consumer.Permanent(fmt.Errorf("%q %w", name, err))
	}
	t := &target{tableName: name, db: d, byName: map[string]*column{}}
	for i := range columns {
		c := &columns[i]
		c.index = i
		t.columns = append(t.columns, c)
		t.byName[c.name] = c
		if c.isKey() {
			t.key = append(t.key, c)
		}
	}
	slices.SortFunc(t.key, func(a, b *column) int { return a.keyPlace - b.keyPlace })
	return t, err
}

// describeOwn returns a permanent error for a user's table that cannot be a mirror.
func (d database) describeOwn(ctx context.Context, name string) (t *target, err error) {
	err = d.Snapshot(ctx, func(tx sqldb.Querier) error {
		found, err := d.locate(ctx, tx, name)
		if err != nil {
			return err
		}
		if found.name == "" {
			return consumer.Permanent(fmt.Errorf("there is no table %q (names are exact and unquoted, as in User or billing.orders)", name))
		}
		t, err = d.describe(ctx, tx, found)
		if err != nil {
			return err
		}
		return t.checkObstacles(ctx, tx)
	})
	return t, err
}

// checkObstacles names all of them at once.
func (t *target) checkObstacles(ctx context.Context, q sqldb.Querier) error {
	if len(t.key) == 0 {
		return consumer.Permanent(fmt.Errorf("table %q has no primary key", t))
	}
	obstacles, err := t.db.obstacles(ctx, q, t.tableName)
	if err != nil || len(obstacles) == 0 {
		return err
	}
	var all, remedies []string
	for _, o := range obstacles {
		all = append(all, o.what)
		if o.remedy != "" {
			remedies = append(remedies, "\n  "+o.remedy+";")
		}
	}
	return consumer.Permanent(fmt.Errorf("table %q has %s%s", t, join(all), strings.Join(remedies, "")))
}

// adopt checks that the table can hold a type, which is nil if the producer does not list it.
func (t *target) adopt(described *pb.EntityType) error {
	t.listed = described != nil
	t.tracking = described.GetTracking()
	if t.tracking == nil {
		return nil
	}
	refuse := func(format string, args ...any) error {
		return consumer.Permanent(fmt.Errorf("table %q cannot mirror type %q: %s", t, described.GetName(), fmt.Sprintf(format, args...)))
	}
	key, published := t.tracking.GetKeyColumns(), t.tracking.GetColumns()
	missing := slices.DeleteFunc(slices.Clone(published), func(name string) bool { return t.byName[name] != nil })
	if len(missing) > 0 {
		return refuse("it lacks the published columns %q", missing)
	}
	own := names(t.key)
	if !slices.Equal(slices.Sorted(slices.Values(own)), slices.Sorted(slices.Values(key))) {
		return refuse("its primary key is %q, and must be the producer's, %q", own, key)
	}
	for _, c := range t.columns {
		if c.notNull && !c.hasDefault && !c.generated && !c.isKey() && !slices.Contains(published, c.name) {
			return refuse("its column %q is not published, so it needs a default or must allow NULL", c.name)
		}
		if c.unlock != "" && !c.isKey() && slices.Contains(published, c.name) {
			return refuse("its column %q cannot be updated: %s", c.name, c.unlock)
		}
	}
	for i, name := range key {
		t.key[i] = t.byName[name]
	}
	return nil
}
