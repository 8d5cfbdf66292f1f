package store

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// trackDialect is how one kind of database captures the changes to the host's tables.
type trackDialect interface {
	installer
	fingerprinter
	backfiller
	captureFinder
	removalPlanner
}

var trackDialects = map[string]func(*Store) trackDialect{
	"postgres": func(s *Store) trackDialect { return postgresTracks{s} },
	"sqlite":   func(s *Store) trackDialect { return sqliteTracks{s} },
}

func (s *Store) tracks() trackDialect { return trackDialects[s.db.Name()](s) }

// installer keeps a type's triggers.
type installer interface {
	// lockTracks lets one transaction at a time change definitions.
	lockTracks(ctx context.Context, tx sqldb.Querier) error
	// explain tells what may be tried again, as ErrBusy, from what needs a person. It keeps other errors.
	explain(err error) error
	// inspect only reads the catalog. With force, install is filled even if the triggers are right.
	inspect(ctx context.Context, q sqldb.Querier, t Track, force bool) (inspection, error)
	// statements returns a plan's DDL.
	statements(p plan) []string
	// install runs a plan's DDL, and returns the fingerprint afterwards.
	install(ctx context.Context, tx sqldb.Querier, p plan) (fingerprint, error)
	// uninstall returns the DDL that removes what install made, wherever it is now.
	uninstall(t Track) []string
	// restoring reports whether a restore may yet create triggers, and would fail on finding them there.
	restoring(ctx context.Context, q sqldb.Querier) (bool, error)
	// eraseNotes removes the values that triggers have kept outside the events.
	eraseNotes(ctx context.Context) error
	ownerStatements(ctx context.Context, entityType string) ([]string, error)
}

// fingerprinter finds the changes that fire no trigger.
type fingerprinter interface {
	// readFingerprints takes a fixed number of queries, and waits for no lock on the tables.
	readFingerprints(ctx context.Context, q sqldb.Querier, tracks []Track) ([]fingerprint, error)
	// successor returns the name that a column has now, or "" if it has gone or cannot be told.
	successor(c change, name string) string
	// findGap does the work of change.gap. kept has the names that each column which stays in use had, and has.
	findGap(c change, stored, want *table.Table, kept [][2]string) gap
	// narrowGap leaves out the parts of the table that hold no row.
	narrowGap(ctx context.Context, tx sqldb.Querier, g gap) (gap, error)
}

// backfiller takes the steps of a backfill, unless another process has.
type backfiller interface {
	// writeTombstones ends the entities of these events, and records that those up to checked have been.
	writeTombstones(ctx context.Context, t Track, tip *Tip, vanished []int64, checked int64) error
	writeSnapshots(ctx context.Context, t Track, tip *Tip) error
	// followingSQL ends a query of events n that stays on the index of entities: those after e that may have its id.
	followingSQL() string
}

// captureFinder needs none of the feed's tables.
type captureFinder interface {
	// capturesSQL selects the fields of each capture whose name may belong to the schema $1.
	capturesSQL() string
	// hasTracksSQL selects whether the table of definitions exists.
	hasTracksSQL() string
}
