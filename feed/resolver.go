package feed

import (
	"context"
	"errors"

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

// tableResolver reads a tracked table within the share for state, and waits while it is locked.
func (f *Feed) tableResolver(entityType string, t *table.Table) state.Resolver {
	r := t.Resolver(f.pool, f.log.With("type", entityType))
	return state.Func(func(ctx context.Context, keys []state.Key) ([]state.Entity, error) {
		var entities []state.Entity
		err := f.readTable(ctx, entityType, func(ctx context.Context) (err error) {
			entities, err = r.Resolve(ctx, keys)
			return unreadableType(entityType, err)
		})
		return entities, err
	})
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
