package store

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// fingerprint is what the catalog says of a type's table. The one that is stored was taken when the type
// was in order. While it stays the same there is nothing to do, and when it changes, the difference
// tells whether rows may have changed without firing a trigger.
type fingerprint struct {
	// Table is the zero value if no table is left.
	Table table.Name `json:"table"`
	// Holder is the table that has the type's triggers, if any has.
	Holder table.Name `json:"holder,omitzero"`
	// ID is the table's OID, or on SQLite its rowid in sqlite_master.
	ID      int64         `json:"id"`
	Columns []columnPrint `json:"columns"`
	// Rest holds the other facts that decide whether the type is in order.
	Rest string `json:"rest"`

	postgresPrint
	sqlitePrint
}

// columnPrint is one of the table's columns, whether the type uses it or not.
type columnPrint struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
	Type   string `json:"type"`

	postgresColumnPrint
}

// fingerprints reads those of any number of types, with a fixed number of queries. It waits for no lock
// on their tables.
func (s *Store) fingerprints(ctx context.Context, q sqldb.Querier, tracks ...Track) ([]fingerprint, error) {
	if len(tracks) == 0 {
		return nil, nil
	}
	return s.tracks().readFingerprints(ctx, q, tracks)
}

func (s *Store) fingerprint(ctx context.Context, q sqldb.Querier, t Track) (fingerprint, error) {
	all, err := s.fingerprints(ctx, q, t)
	if err != nil {
		return fingerprint{}, err
	}
	return all[0], nil
}

// encode returns the stored form.
func (f fingerprint) encode() string {
	f.Written = nil
	return toJSON(f)
}

// toJSON is for values that hold only strings, numbers and booleans, and so cannot fail.
func toJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// matches reports whether nothing has happened since the type's fingerprint was stored.
func (f fingerprint) matches(t Track) bool { return len(f.Written) == 0 && f.encode() == t.fingerprint }

func (f fingerprint) column(name string) (columnPrint, bool) {
	i := slices.IndexFunc(f.Columns, func(c columnPrint) bool { return c.Name == name })
	if i < 0 {
		return columnPrint{}, false
	}
	return f.Columns[i], true
}

func (f fingerprint) has(name string) bool {
	_, found := f.column(name)
	return found
}

// change is two fingerprints of one type. was is the zero value if none is stored.
type change struct {
	was, now fingerprint
	dialect  fingerprinter
}

// gap returns what may have changed without an event, between a type as it is stored and as it is wanted.
func (c change) gap(stored, want *table.Table) gap {
	if c.was.ID == 0 {
		return gap{}
	}
	// The names that each column which stays in use had, and has.
	var kept [][2]string
	for _, now := range want.Used() {
		for _, was := range stored.Used() {
			if was.Published() == now.Published() {
				kept = append(kept, [2]string{was.Name, now.Name})
			}
		}
	}
	g := c.dialect.findGap(c, stored, want, kept)
	for _, names := range kept {
		if !g.whole && c.dialect.successor(c, names[0]) != names[1] {
			return wholeGap("column %q has been replaced", names[1])
		}
	}
	return g
}
