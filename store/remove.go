package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

// Removal is all that Outfeed has in and beside a database, under one schema.
type Removal struct {
	// Triggered names the host's tables that have its triggers.
	Triggered []string
	// Tables includes those of consumers and sources. Schema is empty if the schema stays.
	Tables, Views, Functions, Files []string
	Schema                          string
	// Obstacles names the host's objects that need any of these. While there is one, nothing is removed.
	Obstacles []string

	// dropTriggers holds the statements for each of the host's tables, and dropRest those that follow.
	dropTriggers map[string][]string
	dropRest     []string
}

// Empty reports whether there is nothing to remove.
func (r Removal) Empty() bool { return len(r.Triggered)+len(r.dropRest)+len(r.Files) == 0 }

// Refusal is nil if there is no obstacle.
func (r Removal) Refusal() error {
	if len(r.Obstacles) == 0 {
		return nil
	}
	return fmt.Errorf("these objects of yours need Outfeed's, so drop or change them first: %s", strings.Join(r.Obstacles, "; "))
}

// removalPlanner finds Outfeed's objects in the catalog.
type removalPlanner interface {
	// planRemoval takes what the migrations may have created. No statement of its result cascades.
	planRemoval(ctx context.Context, q sqldb.Querier, objects []migrations.Object) (Removal, error)
}

// PlanRemoval returns what Remove would remove, and changes nothing.
func PlanRemoval(ctx context.Context, db *gorm.DB, schema string) (Removal, error) {
	s, err := connect(ctx, db, schema)
	if err != nil {
		return Removal{}, err
	}
	return s.previewRemoval(ctx)
}

func (s *Store) previewRemoval(ctx context.Context) (r Removal, err error) {
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		r, err = s.removal(ctx, tx)
		return err
	})
	return r, err
}

func (s *Store) removal(ctx context.Context, q sqldb.Querier) (Removal, error) {
	objects, err := migrations.Installed(ctx, q, s.db.Dialect)
	if err != nil {
		return Removal{}, err
	}
	// A schema tool may have dropped the tables, and with them the record of what else is installed.
	if len(objects) == 0 && s.db.Schema == sqldb.DefaultSchema {
		objects, err = migrations.Objects(s.db.Dialect)
		if err != nil {
			return Removal{}, err
		}
		objects = slices.DeleteFunc(objects, func(o migrations.Object) bool { return o.Kind == "table" })
	}
	r, err := s.tracks().planRemoval(ctx, q, objects)
	r.Triggered = slices.Sorted(maps.Keys(r.dropTriggers))
	return r, err
}

// Remove drops Outfeed's triggers and tables with all that they hold, in one transaction. If the host's
// transactions keep it from locking all tables at once, it calls waiting, and takes the triggers off one
// table after another first. It holds up those transactions for only moments at a time.
func Remove(ctx context.Context, db *gorm.DB, schema string, waiting func()) error {
	s, err := connect(ctx, db, schema)
	if err != nil {
		return err
	}
	for {
		var r Removal
		err := s.changeTracks(ctx, func(tx sqldb.Querier) (err error) {
			r, err = s.removal(ctx, tx)
			if err != nil {
				return err
			}
			if err := r.Refusal(); err != nil {
				return err
			}
			var statements []string
			for _, name := range r.Triggered {
				statements = append(statements, r.dropTriggers[name]...)
			}
			return sqldb.ExecAll(ctx, tx, append(statements, r.dropRest...)...)
		})
		if err == nil {
			return removeFiles(r.Files)
		}
		if !errors.Is(err, ErrBusy) {
			return err
		}
		waiting()
		if err := s.dropTriggersInTurn(ctx, r); err != nil {
			return err
		}
		if err := pace.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// dropTriggersInTurn passes over the tables that are busy.
func (s *Store) dropTriggersInTurn(ctx context.Context, r Removal) error {
	for _, name := range r.Triggered {
		err := s.changeTracks(ctx, func(tx sqldb.Querier) error { return sqldb.ExecAll(ctx, tx, r.dropTriggers[name]...) })
		if err != nil && !errors.Is(err, ErrBusy) {
			return err
		}
	}
	return nil
}

func removeFiles(paths []string) error {
	var errs []error
	for _, path := range paths {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// captureNames matches the names of the triggers and functions of the feed's types.
func (s *Store) captureNames() *regexp.Regexp {
	return regexp.MustCompile(`^!?` + s.db.Schema + `_[0-9a-f]{16}(_[a-z_]+)?$`)
}

// mentionOf matches SQL that names one of the objects. Between the schema and the name stands separator.
func (s *Store) mentionOf(objects []migrations.Object, separator string) string {
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = o.Name
	}
	return `(^|\W)` + s.db.Schema + separator + "(" + strings.Join(names, "|") + `)(\W|$)`
}
