package feed

import (
	"context"
	"errors"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/state/table"
)

// hostResolver calls the host's resolver within a share that no other type uses.
func (f *Feed) hostResolver(entityType string, r state.Resolver) state.Resolver {
	return state.Func(func(ctx context.Context, keys []state.Key) ([]state.Entity, error) {
		return shared(ctx, f.shareOf(entityType).calls, func(ctx context.Context) ([]state.Entity, error) {
			entities, err := r.Resolve(ctx, keys)
			return entities, unreadableType(entityType, err)
		})
	})
}

// tableResolver serves a tracked table. It reads a batch through the primary key, and leaves a state
// over state.MaxBytes in the database.
func (f *Feed) tableResolver(entityType string, t *table.Table) state.Resolver {
	return state.Func(func(ctx context.Context, keys []state.Key) ([]state.Entity, error) {
		ids := make([]string, len(keys))
		for i, key := range keys {
			ids[i] = key.ID
		}
		var entities []state.Entity
		err := f.readTable(ctx, entityType, func(ctx context.Context) error {
			rows, err := t.Lookup(ctx, f.pool, ids, state.MaxBytes)
			for _, row := range rows {
				entities = append(entities, f.entityOf(ctx, entityType, row))
			}
			return unreadableType(entityType, err)
		})
		return entities, err
	})
}

func (f *Feed) entityOf(ctx context.Context, entityType string, row table.Row) state.Entity {
	e := state.Entity{ID: row.ID, TenantID: row.Tenant}
	if !utf8.Valid(row.State) {
		row.Failure = errors.New("it holds text that is not UTF-8")
	}
	switch {
	case row.Failure != nil:
		f.log.WarnContext(ctx, "a row cannot be read", "type", entityType, "entity", row.ID, "error", row.Failure)
		e.Unreadable = true
	case row.State == nil:
		e.TooLarge = true
	default:
		e.JSON = row.State
	}
	return e
}

// unreadableType is the error for a failed read of a type's state, or nil if cause is.
func unreadableType(entityType string, cause error) error {
	if cause == nil || errors.Is(cause, table.ErrTooMuch) || errors.Is(cause, table.ErrLocked) {
		return cause
	}
	err := fault.ErrUnavailable.New("the state of type %q cannot be read", entityType)
	err.Cause = cause
	return err
}
