package feed

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/store"
)

// Table says how to publish a table. Column names are the database's, exact and unquoted.
type Table struct {
	// Type is the entity type of the events. Required.
	Type string
	// Columns make up an entity's state, and only a change to one of them is an update. Required, so
	// that a column added later is never published by accident.
	Columns []string
	// Tenant is the column that holds a row's tenant, if any.
	Tenant string
	// SoftDelete is the column that marks a row as deleted by being other than NULL, false and 0.
	// Default: the model's gorm.DeletedAt, if it has one. With the tag zeroValue, any other value marks the row.
	SoftDelete string
	// Where is a condition in SQL, such as "status <> 'draft'". Only the rows that meet it are entities: one that
	// enters is "created", and one that leaves "deleted". It must be immutable, and read only its own row.
	// A row for which it raises an error does not meet it.
	Where string
	// Changes fills Event.Changed and Event.Previous.
	Changes bool
	// History keeps the state as it was in the payload of each event but "deleted".
	History bool
	// NoBackfill leaves the rows that exist already without an event, until Backfill is called.
	NoBackfill bool
}

// Track installs triggers that turn every change to a table into a "created", "updated" or "deleted"
// event, whoever makes it. model is a GORM model, or a string with the table's exact, unquoted name.
//
// The definition is kept in the database, where every process finds it, until it is replaced or
// untracked. Call Track at each start, after the host's migrations: if all is in place it takes no lock,
// and otherwise it also puts back lost triggers. To install, it waits until the table has no open
// writer or ctx ends, and holds up other writers for only moments at a time.
//
// A new, changed or repaired definition starts a backfill, which Run or Backfill carries out.
func (f *Feed) Track(ctx context.Context, model any, t Table) error {
	def, err := f.definition(model, t)
	var done store.Installation
	if err == nil {
		err = f.whileBusy(ctx, t.Type, func() (err error) {
			done, err = f.install(ctx, store.Track{Type: t.Type, History: t.History, NoBackfill: t.NoBackfill}, def)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("tracking type %q: %w", t.Type, err)
	}
	f.tracks.Store(nil)
	if done.Repaired != "" {
		f.log.WarnContext(ctx, "put back lost triggers; changes since their loss need a backfill",
			"type", t.Type, "found", done.Repaired, "backfill_started", done.Backfill)
	} else if done.Changed {
		f.log.InfoContext(ctx, "tracking a table", "type", t.Type, "table", def.Name, "backfill_started", done.Backfill)
	}
	statements, err := f.store.OwnerStatements(ctx, t.Type)
	if err != nil {
		return fmt.Errorf("tracking type %q: %w", t.Type, err)
	}
	f.logOwnerStatements(ctx, t.Type, statements)
	return nil
}

func (f *Feed) logOwnerStatements(ctx context.Context, entityType string, statements []string) {
	if len(statements) > 0 {
		f.log.WarnContext(ctx, "writes under session_replication_role = replica are not captured until the table's owner runs these statements",
			"type", entityType, "statements", strings.Join(statements, "; "))
	}
}

// Untrack removes a type's triggers and its definition, or returns ErrNotTracked. The type's events stay.
// It waits until no transaction is using the table, or ctx ends.
func (f *Feed) Untrack(ctx context.Context, entityType string) error {
	if err := checkType(entityType); err != nil {
		return err
	}
	f.requests.forget(entityType)
	defer f.tracks.Store(nil)
	return f.whileBusy(ctx, entityType, func() error { return f.store.Uninstall(ctx, entityType) })
}

// checkType keeps from the database a name that no tracked type can have.
func checkType(entityType string) error {
	if err := validType(entityType); err != nil {
		return fault.ErrInvalid.New("%v", err)
	}
	return nil
}

func validType(entityType string) error {
	if (&Event{EntityType: entityType, EntityID: "-", Type: "-"}).Validate() != nil {
		return table.Problemf(`the entity type %.64q must be 1 to %d bytes of UTF-8 without NUL, and not "*"`, entityType, store.MaxNameBytes)
	}
	return nil
}

const errUncompacted = table.Problem("the retention of a tracked type needs CompactAfter with DeleteAfter, or rows that never change would lose their only event")

func dropsLiveEntities(r Retention) bool { return r.DeleteAfter > 0 && r.CompactAfter == 0 }

// trackable returns the problem, if any, with tracking a type.
func (f *Feed) trackable(entityType string) error {
	if slices.ContainsFunc(f.retention.get(), func(r Retention) bool { return r.Type == entityType && dropsLiveEntities(r) }) {
		return errUncompacted
	}
	return validType(entityType)
}

func (f *Feed) definition(model any, t Table) (table.Definition, error) {
	def := table.Definition{Columns: t.Columns, Tenant: t.Tenant, SoftDelete: t.SoftDelete, Where: t.Where, Changes: t.Changes}
	if err := f.trackable(t.Type); err != nil {
		return def, err
	}
	if len(t.Columns) == 0 {
		return def, table.Problem("no columns are listed: name each one to publish")
	}
	for i, name := range t.Columns {
		if slices.Contains(t.Columns[:i], name) {
			return def, table.Problemf("column %q is listed twice", name)
		}
	}
	var named bool
	if def.Name, named = model.(string); named {
		return def, nil
	}

	statement := gorm.Statement{DB: f.db}
	if err := statement.Parse(model); err != nil {
		return def, table.Problemf("%T is neither a GORM model nor a table's name: %v", model, err)
	}
	def.Name = statement.Schema.Table
	for _, field := range statement.Schema.Fields {
		if field.GORMDataType == schema.Bool {
			def.Booleans = append(def.Booleans, field.DBName)
		}
		if field.IndirectFieldType == reflect.TypeFor[gorm.DeletedAt]() && (def.SoftDelete == "" || def.SoftDelete == field.DBName) {
			def.SoftDelete = field.DBName
			def.Unset = zeroValue(field)
		}
	}
	return def, nil
}

// zeroValue returns what GORM expects in the DeletedAt of a live row, or "" for NULL.
func zeroValue(field *schema.Field) string {
	for _, c := range (gorm.DeletedAt{}).QueryClauses(field) {
		if query, ok := c.(gorm.SoftDeleteQueryClause); ok {
			return query.ZeroValue.String
		}
	}
	return ""
}

// whileBusy repeats op for as long as it gives way to the host's transactions.
func (f *Feed) whileBusy(ctx context.Context, entityType string, op func() error) error {
	wait := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 2 * time.Second}
	for try := 0; ; try++ {
		err := op()
		switch {
		case err != nil && try > 0 && ctx.Err() != nil:
			return fmt.Errorf("%w: %w", store.ErrBusy, ctx.Err())
		case !errors.Is(err, store.ErrBusy):
			return err
		case try%15 == 2:
			f.log.WarnContext(ctx, "waiting for a transaction that holds a lock on the table", "type", entityType)
		}
		_ = pace.Sleep(ctx, wait.NextBackOff())
	}
}
