package table

import (
	"context"
	"errors"
	"log/slog"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state"
)

// Resolver reads the states of a batch through the primary key, and leaves one over state.MaxBytes in the
// database. Its errors include ErrLocked and ErrTooMuch. It logs each row that cannot be read.
func (t *Table) Resolver(q sqldb.Querier, log *slog.Logger) state.Resolver {
	return state.Func(func(ctx context.Context, keys []state.Key) ([]state.Entity, error) {
		rows, err := t.Lookup(ctx, q, mapped(keys, func(key state.Key) string { return key.ID }), state.MaxBytes)
		return mapped(rows, func(r Row) state.Entity { return r.Entity(ctx, log) }), err
	})
}

// Entity returns a row that was read with its state. It logs one that could not be.
func (r Row) Entity(ctx context.Context, log *slog.Logger) state.Entity {
	e := state.Entity{ID: r.ID, TenantID: r.Tenant}
	if !utf8.Valid(r.State) {
		r.Failure = errors.New("it holds text that is not UTF-8")
	}
	switch {
	case r.Failure != nil:
		log.WarnContext(ctx, "a row cannot be read", "entity", r.ID, "error", r.Failure)
		e.Unreadable = true
	case r.State == nil:
		e.TooLarge = true
	default:
		e.JSON = r.State
	}
	return e
}
