package store

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

var (
	sqliteTriggerSuffixes = []string{"_before_insert", "_insert", "_before_update", "_move", "_update", "_replace", "_delete"}
	// sqliteLaterSuffixes are those of the triggers whose work a format 1 type has in its update trigger.
	sqliteLaterSuffixes = []string{"_move", "_replace"}
	// sqliteTriggerName matches the triggers of any type in any feed.
	sqliteTriggerName = regexp.MustCompile(`_[0-9a-f]{16}(` + strings.Join(sqliteTriggerSuffixes, "|") + `)$`)
)

func (s sqliteTracks) inspect(ctx context.Context, q sqldb.Querier, track Track, force bool) (inspection, error) {
	type trigger struct{ name, sql string }
	found, err := sqldb.All(ctx, q, func(t *trigger) []any { return []any{&t.name, &t.sql} },
		`select name, sql from sqlite_master where type = 'trigger' and tbl_name = ?1 collate nocase order by rowid`, track.Table.Name)
	if err != nil {
		return inspection{}, err
	}
	var result inspection
	var create []string
	for i, definition := range s.sqliteTriggers(track) {
		name := s.captureName(track.Type) + sqliteTriggerSuffixes[i]
		// These two words in capitals, as SQLite stores them.
		want := trigger{name, "CREATE TRIGGER " + sqldb.Quote(name) + " " + definition}
		later := slices.Contains(sqliteLaterSuffixes, sqliteTriggerSuffixes[i]) // the fingerprint shows their loss
		if !later && !slices.ContainsFunc(found, func(t trigger) bool { return t.name == name }) {
			result.lost = fmt.Sprintf("a trigger on table %q has gone, as when a migration rebuilds the table", track.Table)
		}
		force = force || !slices.Contains(found, want)
		create = append(create, want.sql)
	}
	// SQLite fires the newest trigger first, and ours must be the nearest to the write. Otherwise one of the
	// host's could change rows after their collisions were noted, or before the write has its event.
	var lift []string
	ours := slices.IndexFunc(found, func(t trigger) bool { return strings.HasPrefix(t.name, s.captureName(track.Type)) })
	for i, t := range found {
		switch {
		case sqliteTriggerName.MatchString(t.name):
		case table.FiresBefore(t.sql):
			lift = append(lift, "drop trigger main."+sqldb.Quote(t.name), t.sql)
			result.behind = result.behind || i < ours
		default:
			result.behind = result.behind || i > ours
		}
	}
	if force || result.behind {
		result.install = slices.Concat(s.uninstall(track), create, lift)
	}
	return result, nil
}
