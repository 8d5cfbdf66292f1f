package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// A name wins over what once had it. A renamed table or column is followed only while nothing has the
// name under which it was tracked.

// changeOf pairs a type's stored fingerprint with a newer one.
func (s *Store) changeOf(stored Track, now fingerprint) (change, error) {
	c := change{now: now, dialect: s.tracks()}
	if stored.fingerprint == "" {
		return c, nil
	}
	if err := json.Unmarshal([]byte(stored.fingerprint), &c.was); err != nil {
		return c, fmt.Errorf("reading the stored fingerprint of type %q: %w", stored.Type, err)
	}
	return c, nil
}

// follow describes the table in now, with def's columns wherever the stored ones have gone. A published
// column that has been dropped is left out.
func (s *Store) follow(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint, def table.Definition) (*table.Table, error) {
	if now.ID == 0 {
		return nil, table.Problemf("there is no table %q", stored.Table)
	}
	c, err := s.changeOf(stored, now)
	if err != nil {
		return nil, err
	}
	def.Schema = now.Table.Schema
	def.Name = now.Table.Name
	def.Compiled = stored.Table.Where
	def.Sources = c.sources(stored.Table, def)
	def.Key = stored.Table.Definition().Key
	known := stored.Table.Definition().Columns
	var present, dropped []string
	for _, name := range def.Columns {
		if slices.Contains(known, name) && !now.has(name) && def.Sources[name] == "" {
			dropped = append(dropped, name)
		} else {
			present = append(present, name)
		}
	}
	if len(present) > 0 {
		def.Columns = present
	}
	t, err := table.Describe(ctx, q, s.db.Dialect, def)
	if err != nil {
		return nil, err
	}
	t.Dropped = dropped
	return t, nil
}

// sources finds the stored columns whose published names the table lacks.
func (c change) sources(stored *table.Table, def table.Definition) map[string]string {
	asked := append([]string{def.Tenant, def.SoftDelete}, def.Columns...)
	if def.Where == stored.Where.Text {
		asked = append(asked, table.PublishedNames(stored.Where.Columns)...)
	}
	sources := map[string]string{}
	for _, column := range stored.Used() {
		published, source := column.Published(), column.Name
		if !c.now.has(source) {
			source = c.dialect.successor(c, source)
		}
		adopted := slices.Contains(asked, source) && !slices.Contains(asked, published)
		if source != "" && !c.now.has(published) && !adopted {
			sources[published] = source
		}
	}
	return sources
}

// followRenamed is follow for a type that keeps the name under which it was tracked.
func (s *Store) followRenamed(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint, def table.Definition) (*table.Table, error) {
	t, err := s.follow(ctx, q, stored, now, def)
	if err == nil && t.Current() != stored.Table.Asked() {
		t.Origin = stored.Table.Asked()
	}
	return t, err
}

// resolve matches def with the database, for a type that may be stored already.
func (s *Store) resolve(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint, def table.Definition) (*table.Table, error) {
	if stored.Table == nil {
		return table.Describe(ctx, q, s.db.Dialect, def)
	}
	asked := stored.Table.Asked()
	named, err := table.Find(ctx, q, s.db.Dialect, def.Name)
	switch {
	case errors.Is(err, table.ErrInvalid) && (def.Name == asked.Name || def.Name == asked.Schema+"."+asked.Name):
		return s.followRenamed(ctx, q, stored, now, def)
	case err != nil:
		return nil, err
	case named.Current() == now.Table:
		return s.follow(ctx, q, stored, now, def)
	case now.Holder.Name != "" && now.Holder != named.Current():
		holder := table.Table{Schema: now.Holder.Schema, Name: now.Holder.Name}
		return nil, table.Problemf("the type is tracked on table %q, and its consumers would get the rows of %q in their place: "+
			"give this table another type, or run `outfeed untrack %s` first", &holder, named, stored.Type)
	}
	now, err = s.fingerprint(ctx, q, Track{Type: stored.Type, Table: named})
	if err != nil {
		return nil, err
	}
	return s.follow(ctx, q, stored, now, def)
}

// follower lets a reader find a type's table after a migration, before any check has stored the change.
func (s *Store) follower(entityType string) func(context.Context, sqldb.Querier) (*table.Table, error) {
	return func(ctx context.Context, q sqldb.Querier) (*table.Table, error) {
		stored, err := s.readTracked(ctx, q, entityType)
		if err != nil {
			return nil, err
		}
		now, err := s.fingerprint(ctx, q, stored)
		if err != nil {
			return nil, err
		}
		// q may be no snapshot, and the fingerprints can be compared only if no install came between them.
		again, err := s.readTracked(ctx, q, entityType)
		if err != nil || again.revision != stored.revision {
			return again.Table, err
		}
		t, err := s.followRenamed(ctx, q, stored, now, stored.Table.Definition())
		if err == nil {
			t.Follow = stored.Table.Follow
			t.Judged = stored.shape
		}
		return t, err
	}
}
