package mirror

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// definition is a column to create. Its type is the dialect's own text, never the producer's.
type definition struct{ name, declared string }

// conform readies a table for the rows of its incoming shape.
func (s *step) conform(ctx context.Context, t *copied) error {
	old, err := shapeOf(t.Shape)
	if err != nil {
		return err
	}
	shape, err := shapeOf(t.Incoming)
	if err != nil {
		return err
	}
	found, err := s.db.describe(ctx, s.tx, t.name())
	if err != nil {
		return err
	}
	e := evolution{target: found, tx: s.tx, old: old, shape: shape}
	switch {
	case len(found.columns) == 0 && !t.Named:
		t.Created = true
		err = e.create(ctx)
	case t.Created:
		err = found.checkNotOrigin(ctx, s.tx, t.EntityType, s.feedID)
		if err == nil {
			err = e.alter(ctx)
		}
	case len(t.Shape) == 0: // It may have been made while the fill was staged.
		err = s.checkVacant(ctx, found, shape)
	}
	if err != nil {
		return err
	}
	t.layout, err = s.admit(ctx, s.tx, e.target, shape)
	if err != nil {
		return err
	}
	t.Shape, t.Incoming = t.Incoming, nil
	return e.clearUnpublished(ctx)
}

// evolution takes a table from one shape to another. Its errors do not wrap the database's, since no row is their cause.
type evolution struct {
	*target
	tx         sqldb.Querier
	old, shape *pb.Table
}

func columnIn(shape *pb.Table, name string) *pb.Column {
	i := slices.IndexFunc(shape.GetColumns(), func(c *pb.Column) bool { return c.GetName() == name })
	if i < 0 {
		return nil
	}
	return shape.GetColumns()[i]
}

// changed follows a change to the table, whose outcome is err.
func (e *evolution) changed(ctx context.Context, what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s table %q: %v", what, e.target, err)
	}
	e.target, err = e.db.describe(ctx, e.tx, e.tableName)
	return err
}

func (e *evolution) define(ctx context.Context, published *pb.Column) (definition, error) {
	declared, err := e.db.typeFor(ctx, e.tx, e.shape.GetDatabase(), published.GetTypes())
	if err != nil {
		return definition{}, fmt.Errorf("finding a type for column %q of type %q: %v", published.GetName(), e.shape.GetEntityType(), err)
	}
	return definition{published.GetName(), declared}, nil
}

func (e *evolution) create(ctx context.Context) error {
	var columns []string
	for _, published := range e.shape.GetColumns() {
		d, err := e.define(ctx, published)
		if err != nil {
			return err
		}
		columns = append(columns, e.db.declare(d))
	}
	_, err := e.tx.ExecContext(ctx, createTable(e.tableName, columns, e.shape.GetKeyColumns()))
	return e.changed(ctx, "creating", err)
}

func createTable(name tableName, columns, key []string) string {
	return fmt.Sprintf("create table %s (%s, primary key (%s))", name.quoted(), join(columns), quoteAll(key))
}

// alter leaves the values of new and retyped columns to the rows that follow it.
func (e *evolution) alter(ctx context.Context) error {
	for _, was := range e.old.GetColumns() {
		c := e.byName[was.GetName()]
		if c != nil && !c.isKey() && columnIn(e.shape, c.name) == nil {
			if err := e.drop(ctx, c); err != nil {
				return err
			}
		}
	}
	for _, published := range e.shape.GetColumns() {
		if err := e.follow(ctx, published); err != nil {
			return err
		}
	}
	oldKey := names(e.key)
	if sameNames(oldKey, e.shape.GetKeyColumns()) {
		return nil
	}
	if err := e.changed(ctx, "changing the key of", e.db.rekey(ctx, e.tx, e.target, e.shape.GetKeyColumns())); err != nil {
		return err
	}
	for _, name := range oldKey {
		if columnIn(e.old, name) != nil && columnIn(e.shape, name) == nil {
			if err := e.drop(ctx, e.byName[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *evolution) drop(ctx context.Context, c *column) error {
	return e.changed(ctx, fmt.Sprintf("dropping column %q of", c.name), e.db.dropColumn(ctx, e.tx, e.target, c))
}

// follow adds or retypes a column.
func (e *evolution) follow(ctx context.Context, published *pb.Column) error {
	c, was := e.byName[published.GetName()], columnIn(e.old, published.GetName())
	sameType := func(a, b *pb.ColumnType) bool { return proto.Equal(a, b) }
	if c != nil && was != nil && slices.EqualFunc(was.GetTypes(), published.GetTypes(), sameType) {
		return nil
	}
	d, err := e.define(ctx, published)
	if err != nil {
		return err
	}
	if c == nil {
		_, err := e.tx.ExecContext(ctx, "alter table "+e.quoted()+" add column "+e.db.declare(d))
		return e.changed(ctx, fmt.Sprintf("adding column %q to", d.name), err)
	}
	if was == nil {
		used, err := e.has(ctx, e.tx, c.of("t")+" is not null")
		if err != nil {
			return err
		}
		if used {
			return refusef("the producer publishes a column %q, and table %q has one of yours with values; rename or drop it", c.name, e.target)
		}
	}
	if c.declared == d.declared {
		return nil
	}
	return e.changed(ctx, fmt.Sprintf("retyping column %q of", d.name), e.db.retype(ctx, e.tx, e.target, d))
}

// clearUnpublished empties the columns that the mirror has written and the producer does not publish any more.
func (e *evolution) clearUnpublished(ctx context.Context) error {
	for _, was := range e.old.GetColumns() {
		c := e.byName[was.GetName()]
		if c == nil || c.isKey() || c.generated || columnIn(e.shape, c.name) != nil {
			continue
		}
		blank, err := e.db.defaultOf(ctx, e.tx, e.target, c)
		if err == nil {
			_, err = e.tx.ExecContext(ctx, fmt.Sprintf("update %s set %s = %s", e.quoted(), c.quoted(), blank))
		}
		if err != nil {
			return fmt.Errorf("clearing column %q of table %q, which is not published any more: %v", c.name, e.target, err)
		}
	}
	return nil
}
