package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/state/table"
)

// IsPattern is false of an entry with a type, whose table's name is exact even if it has a star.
func (t Track) IsPattern() bool { return t.Type == "" && strings.Contains(t.Table, "*") }

// Same reports whether both are for one type, or have one pattern.
func (t Track) Same(other Track) bool {
	return t.Type == other.Type && (t.Type != "" || t.Table == other.Table)
}

// Pattern converts an entry that is one.
func (t Track) Pattern() feed.Pattern {
	return feed.Pattern{
		Tables:     t.Table,
		Exclude:    t.Exclude,
		Tenant:     t.Tenant,
		SoftDelete: t.SoftDelete,
		Changes:    t.Changes,
		History:    t.History,
		NoBackfill: t.Backfill != nil && !*t.Backfill,
	}
}

func (t Track) Validate() error {
	if t.IsPattern() {
		return t.checkPattern()
	}
	var errs []error
	switch {
	case t.Type == "":
		errs = append(errs, errors.New("type: is required"))
	case t.Type == "*":
		return errors.New("type: has no wildcards; name each type, or give a pattern as the table and no type")
	case strings.Contains(t.Table, "*") && t.Columns == nil:
		return errors.New("type: does not go with a pattern, which makes each table a type of its own name")
	}
	switch {
	case t.Columns == nil:
		errs = append(errs, errors.New("columns: is required"))
	case len(t.Columns) == 0:
		errs = append(errs, errors.New("columns: list the columns to publish"))
	}
	if t.Exclude != nil {
		errs = append(errs, errors.New("exclude: goes with a pattern; a column that is not listed stays private"))
	}
	return errors.Join(append(errs, check.Unique("columns[%d]", t.Columns, strings.Clone))...)
}

func (t Track) checkPattern() error {
	if t.Columns != nil {
		return errors.New("columns: does not go with a pattern; use exclude, or give the table an entry of its own")
	}
	if t.Where != "" {
		return errors.New("where: does not go with a pattern; give the table an entry of its own")
	}
	if err := table.CheckPattern(t.Table, nil); err != nil {
		return check.Under("table", err)
	}
	return check.Under("exclude", table.CheckPattern(t.Table, t.Exclude))
}

func (f *File) checkTracksDiffer() error {
	errs := []error{check.Unique("track[%d].type", f.Track, func(t Track) string { return t.Type })}
	for i, t := range f.Track {
		if t.IsPattern() && slices.ContainsFunc(f.Track[:i], t.Same) {
			errs = append(errs, fmt.Errorf("track[%d].table: the pattern is given twice", i))
		}
	}
	return errors.Join(errs...)
}
