package track

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/store"
)

// Survey returns an entry for each of the host's tables, without the columns that are named like secrets.
// It changes nothing.
func Survey(ctx context.Context, gormDB *gorm.DB, schema string) ([]config.DraftTable, error) {
	db, err := sqldb.New(gormDB, schema)
	if err != nil {
		return nil, err
	}
	listed, err := store.HostTables(ctx, gormDB)
	if err != nil {
		return nil, err
	}
	namesakes := map[string]int{}
	for _, l := range listed {
		namesakes[l.Name.Name]++
	}
	types := map[string]bool{}
	tables := make([]config.DraftTable, len(listed))
	for i, l := range listed {
		t := draftOf(l)
		if namesakes[t.Type] > 1 {
			t.Type = t.Table
		}
		for types[t.Type] || t.Type == "*" {
			t.Type += "_"
		}
		types[t.Type] = true
		err := checkDraft(ctx, db, t, l.Name)
		if errors.Is(err, table.ErrInvalid) {
			t.Problem = err.Error()
		} else if err != nil {
			return nil, err
		}
		tables[i] = t
	}
	return tables, nil
}

func draftOf(l table.Listed) config.DraftTable {
	t := config.DraftTable{
		Track:   config.Track{Type: l.Name.Name, Table: l.String()},
		Pattern: table.Name{Schema: strings.ReplaceAll(l.Schema, ".", "*"), Name: "*"}.String(),
	}
	for _, c := range l.Columns {
		switch {
		case table.LooksSecret(c.Name):
			t.Secret = append(t.Secret, c.Name)
		case c.Unfit, c.Name == "", !utf8.ValidString(c.Name):
			t.Unfit = append(t.Unfit, c.Name)
		default:
			t.Columns = append(t.Columns, c.Name)
		}
	}
	return t
}

// checkDraft returns the problem that a server would have with an entry, or that the entry would cause.
func checkDraft(ctx context.Context, db sqldb.DB, t config.DraftTable, name table.Name) error {
	switch {
	case t.Type == "" || len(t.Type) > store.MaxNameBytes:
		return table.Problemf("its name is no type, which has 1 to %d bytes", store.MaxNameBytes)
	case len(t.Columns) == 0:
		return table.Problem("each of its columns is named like a secret, or cannot be read")
	}
	described, err := table.Describe(ctx, db.Pool, db.Dialect, table.Definition{Name: t.Table, Columns: t.Columns})
	if err != nil {
		return err
	}
	if described.Current() != name {
		return table.Problem("another table is written the same way")
	}
	for _, key := range table.Names(described.Key) {
		if !slices.Contains(t.Columns, key) {
			return table.Problemf("every event would show its key, and %q is named like a secret or cannot be read", key)
		}
	}
	return nil
}
