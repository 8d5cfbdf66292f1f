package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// noticesPerStatement stays below both databases' limits on arguments.
const noticesPerStatement = 500

// subject is an entity under one tenant, which gets one event of type "erased".
type subject struct{ entityType, entityID, tenant string }

// subjects keeps the order in which they were met.
type subjects struct {
	list []subject
	seen map[subject]bool
}

func (s *subjects) add(one subject) {
	if s.seen == nil {
		s.seen = map[subject]bool{}
	}
	if !s.seen[one] {
		s.seen[one] = true
		s.list = append(s.list, one)
	}
}

// addNamed adds the filter's entities of which the feed has no event left. A consumer may still hold them.
func (s *subjects) addNamed(filter Filter) {
	met := map[subject]bool{}
	for _, one := range s.list {
		met[subject{entityType: one.entityType, entityID: one.entityID}] = true
	}
	tenants := filter.Tenants
	if len(tenants) == 0 {
		tenants = []string{""}
	}
	for _, entityType := range filter.Types {
		for _, id := range filter.Entities {
			for _, tenant := range tenants {
				notice := Event{EntityType: entityType, EntityID: id, Type: erased.EventType, TenantID: tenant}
				if !met[subject{entityType: entityType, entityID: id}] && notice.Validate() == nil {
					s.add(subject{entityType, id, tenant})
				}
			}
		}
	}
}

// announce appends the subjects' events, and records how far a consumer must come to have passed them.
func (e *eraser) announce(ctx context.Context) error {
	if len(e.subjects.list) == 0 {
		return nil
	}
	var scopes subjects
	for chunk := range slices.Chunk(e.subjects.list, noticesPerStatement) {
		var args sqldb.Args
		for _, s := range chunk {
			args = append(args, s.entityType, s.entityID, erased.EventType, s.tenant, nil, nil, erased.Metadata)
			scopes.add(subject{entityType: s.entityType, tenant: s.tenant})
		}
		if err := e.change(ctx, new(int64), insertStatement(e.db.Dialect, len(chunk)), args); err != nil {
			return fmt.Errorf("appending the events of type %q: %w", erased.EventType, err)
		}
	}
	tip, err := e.Pass(ctx, Tip{})
	if err != nil {
		return err
	}
	record := e.db.Q(`insert into outfeed.last_erasures as l (entity_type, tenant_id, id) values ($1, $2, $3)
		on conflict (entity_type, tenant_id) do update set id = excluded.id where l.id < excluded.id`)
	for _, s := range scopes.list {
		if err := e.change(ctx, new(int64), record, sqldb.Args{s.entityType, s.tenant, tip.Head}); err != nil {
			return fmt.Errorf("recording the erasure: %w", err)
		}
	}
	return nil
}

// LastErasure says that the events of type "erased" of an entity type and a tenant lie at or below ID.
type LastErasure struct {
	Type, Tenant string
	ID           int64
}

// LastErasures returns one for each entity type and tenant that erasure has reached.
func (s *Store) LastErasures(ctx context.Context) ([]LastErasure, error) {
	fields := func(l *LastErasure) []any { return []any{&l.Type, &l.Tenant, &l.ID} }
	return readAll(ctx, s, fields, "select entity_type, tenant_id, id from outfeed.last_erasures")
}

// Reaches reports whether the filter covers the erasure's entity type and tenant.
func (f *Filter) Reaches(l LastErasure) bool {
	return allows(f.Types, l.Type) && allows(f.Tenants, l.Tenant)
}
