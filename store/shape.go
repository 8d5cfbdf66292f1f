package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// RowScope says which rows a reader sees, and in which form.
type RowScope struct {
	// Types is empty for every tracked type, and Tenants for every tenant.
	Types, Tenants []string
	Format         table.Format
}

// Shape is the form of a tracked type's exact rows.
type Shape struct {
	Type string
	// Generation changes whenever events stop being enough to keep a copy of these rows right.
	Generation string
	// Database is "postgres" or "sqlite".
	Database string
	Fields   []table.Field
	// Key names the fields that an entity's id is made from.
	Key []string
}

// Shapes returns those of the scope's types as they are stored, by name.
func (s *Store) Shapes(ctx context.Context, scope RowScope) (shapes []Shape, err error) {
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		tracks, err := s.readCovered(ctx, tx, scope.Types, false)
		if err != nil {
			return err
		}
		shapes, err = s.shapesOf(ctx, tx, tracks, scope)
		return err
	})
	return shapes, err
}

// readCovered reads those of the types that are tracked, or without any, all.
func (s *Store) readCovered(ctx context.Context, q sqldb.Querier, types []string, withFingerprints bool) ([]Track, error) {
	if len(types) == 1 {
		return s.readTracks(ctx, q, types[0], withFingerprints)
	}
	tracks, err := s.readTracks(ctx, q, "", withFingerprints)
	return slices.DeleteFunc(tracks, func(t Track) bool { return !allows(types, t.Type) }), err
}

func (s *Store) shapesOf(ctx context.Context, q sqldb.Querier, tracks []Track, scope RowScope) ([]Shape, error) {
	tables := make([]*table.Table, len(tracks))
	for i, t := range tracks {
		tables[i] = t.Table
	}
	fields, err := table.Fields(ctx, q, tables, scope.Format)
	if err != nil {
		return nil, fmt.Errorf("reading the types of columns: %w", err)
	}
	shapes := make([]Shape, len(tracks))
	for i, t := range tracks {
		shape := Shape{Type: t.Type, Database: s.db.Name(), Fields: fields[i], Key: table.PublishedNames(t.Table.Key)}
		// Another key, tenant column or condition raises the track's own generation.
		tenants := slices.Compact(slices.Sorted(slices.Values(scope.Tenants)))
		shape.Generation = digest(fmt.Sprint(t.Generation, toJSON(shape), toJSON(tenants)))
		shapes[i] = shape
	}
	return shapes, nil
}
