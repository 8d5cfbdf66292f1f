package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

func refusef(format string, args ...any) error {
	return consumer.Permanent(fmt.Errorf(format, args...))
}

// place finds the table for a type, which has no columns if it has yet to be created. It refuses one whose
// rows are somebody else's.
func (s *step) place(ctx context.Context, shape *pb.Table) (*copied, *target, error) {
	entityType := shape.GetEntityType()
	if err := s.checkShape(shape); err != nil {
		return nil, nil, err
	}
	name, err := s.tableFor(ctx, entityType)
	if err != nil {
		return nil, nil, err
	}
	found, err := s.db.describe(ctx, s.tx, name)
	if err != nil {
		return nil, nil, err
	}
	key := s.db.fold(name.quoted())
	holders, err := s.db.findRecords(ctx, s.tx, "table_key", key)
	if err != nil {
		return nil, nil, err
	}
	t := s.tables[entityType]
	if t != nil && t.TableKey != key {
		if err := s.forget(ctx, &t.record); err != nil {
			return nil, nil, err
		}
	}
	if t == nil || t.TableKey != key || len(holders) == 0 || holders[0].Consumer != s.name {
		t = &copied{record: record{Consumer: s.name, EntityType: entityType, TableSchema: name.schema, Table: name.name, TableKey: key}}
		if len(holders) > 0 {
			err = s.takeOver(ctx, t, &holders[0], found)
		} else {
			err = s.checkVacant(ctx, found, shape)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	t.Named = s.named()
	t.Created = t.Created && !t.Named
	s.tables[entityType] = t
	return t, found, nil
}

func (s *step) tableFor(ctx context.Context, entityType string) (tableName, error) {
	if s.named() {
		return s.db.locateNamed(ctx, s.tx, s.config.Table)
	}
	if t := s.tables[entityType]; t != nil && t.Table == entityType {
		return t.name(), nil
	}
	schema, err := s.db.home(ctx, s.tx, s.db.Schema)
	return tableName{schema, entityType}, err
}

// takeOver gives t a table that another type or mirror has filled.
func (s *step) takeOver(ctx context.Context, t *copied, holder *record, found *target) error {
	switch {
	case holder.Consumer == s.name:
		if other := s.tables[holder.EntityType]; other != nil && other.active() {
			return refusef("the types %q and %q would share the table %q; leave one out, or track it as another type", holder.EntityType, t.EntityType, found)
		}
	case len(found.columns) == 0:
	case holder.Named && s.named():
		// The consumer's claim on its target has shown that the other does not run.
	default:
		return refusef("type %q needs the table %q, which the mirror %q fills; run under that name, or drop the table", t.EntityType, found, holder.Consumer)
	}
	t.Shape = holder.Shape
	t.Created = holder.Created && holder.Consumer == s.name
	return s.forget(ctx, holder)
}

func (s *step) forget(ctx context.Context, r *record) error {
	if r.Consumer == s.name {
		delete(s.tables, r.EntityType)
	}
	return s.db.deleteRecord(ctx, s.tx, r)
}

// checkVacant refuses a table with rows that merely has a type's name.
func (s *step) checkVacant(ctx context.Context, found *target, shape *pb.Table) error {
	if s.named() {
		return nil
	}
	filled, err := found.hasRows(ctx, s.tx)
	if err != nil || !filled {
		return err
	}
	if _, err := s.admit(ctx, s.tx, found, shape); err != nil {
		return err
	}
	return refusef("table %q is in the way of type %q: it has rows that the mirror did not write; drop it, empty it, or leave the type out",
		found, shape.GetEntityType())
}

// checkShape refuses names that this database would cut, confuse or treat as its own. Any other is safe in quotes.
func (s *step) checkShape(shape *pb.Table) error {
	entityType := shape.GetEntityType()
	if len(s.filter.Types) > 0 && !slices.Contains(s.filter.Types, entityType) {
		return refusef("the producer sent type %.100q, which was not asked for", entityType)
	}
	if shape.GetGeneration() == "" || len(shape.GetKeyColumns()) == 0 {
		return refusef("the producer sent type %.100q without a generation or a key", entityType)
	}
	if s.named() {
		return nil
	}
	var problems []string
	check := func(what, name, problem string) {
		if name == "" || strings.ContainsFunc(name, unicode.IsControl) {
			problem = "is empty or has a control character"
		}
		if problem != "" {
			problems = append(problems, fmt.Sprintf("the %s name %.100q %s", what, name, problem))
		}
	}
	check("table", entityType, s.db.badTableName(entityType, s.db.Schema))
	taken := map[string]string{}
	for _, c := range shape.GetColumns() {
		problem := s.db.badColumnName(c.GetName())
		folded := s.db.fold(c.GetName())
		if earlier, twice := taken[folded]; twice {
			problem = fmt.Sprintf("collides with %.100q", earlier)
		}
		taken[folded] = c.GetName()
		check("column", c.GetName(), problem)
	}
	unkeyed := slices.Clone(shape.GetKeyColumns())
	for _, c := range shape.GetColumns() {
		if i := slices.Index(unkeyed, c.GetName()); i >= 0 {
			unkeyed = slices.Delete(unkeyed, i, i+1)
		}
	}
	if len(unkeyed) > 0 {
		problems = append(problems, fmt.Sprintf("its key has %.100q beyond its columns", unkeyed))
	}
	if len(problems) > 0 {
		return refusef("type %.100q cannot have a table: %s", entityType, strings.Join(problems, "; "))
	}
	return nil
}
