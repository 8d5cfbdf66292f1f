package store

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

// planRemoval finds obstacles by their text, since SQLite records no dependency.
func (s sqliteTracks) planRemoval(ctx context.Context, q sqldb.Querier, objects []migrations.Object) (Removal, error) {
	const query = `select type, name, tbl_name, coalesce(sql, '') from sqlite_master where type <> 'index' order by name`
	all, err := sqldb.All(ctx, q, func(o *schemaObject) []any { return []any{&o.kind, &o.name, &o.owner, &o.sql} }, query)
	if err != nil {
		return Removal{}, err
	}
	r := Removal{dropTriggers: map[string][]string{}}
	captureNames := s.captureNames()
	mention := regexp.MustCompile(`(?i)` + s.mentionOf(objects, "_"))
	var otherFeeds bool
	for _, o := range all {
		name, prefixed := strings.CutPrefix(o.name, s.db.Schema+"_")
		ours := prefixed && slices.Contains(objects, migrations.Object{Kind: o.kind, Name: name})
		switch {
		case o.kind == "trigger" && captureNames.MatchString(o.name):
			r.dropTriggers[o.owner] = append(r.dropTriggers[o.owner], "drop trigger if exists "+sqldb.Quote(o.name))
		case ours && o.kind == "table":
			r.Tables = append(r.Tables, o.name)
			r.dropRest = append(r.dropRest, "drop table "+o.name)
		case ours && o.kind == "view":
			r.Views = append(r.Views, o.name)
			r.dropRest = append(r.dropRest, "drop view "+o.name)
		case ours: // a trigger, which goes with its table or view
		case o.kind == "table" && strings.HasSuffix(o.name, "_epochs"):
			otherFeeds = true
		case o.kind != "table" && len(objects) > 0 && mention.MatchString(o.sql):
			r.Obstacles = append(r.Obstacles, fmt.Sprintf("%s %q", o.kind, o.name))
		}
	}
	const referring = `select distinct m.name from sqlite_master m, pragma_foreign_key_list(m.name) k
		where m.type = 'table' and lower(k."table") in (select value from json_each(?1)) and m.name not in (select value from json_each(?1))`
	names, err := sqldb.Column[string](ctx, q, referring, toJSON(r.Tables))
	if err != nil {
		return r, err
	}
	for _, name := range names {
		r.Obstacles = append(r.Obstacles, fmt.Sprintf("a foreign key of table %q", name))
	}
	r.Files, err = s.filesBeside(ctx, q, otherFeeds)
	return r, err
}

// filesBeside returns those that exist. The feeds in one database share the file of reports.
func (s sqliteTracks) filesBeside(ctx context.Context, q sqldb.Querier, otherFeeds bool) ([]string, error) {
	var database string
	err := q.QueryRowContext(ctx, `select file from pragma_database_list where name = 'main'`).Scan(&database)
	if err != nil || database == "" {
		return nil, err
	}
	paths := []string{witnessPath(database, s.db.Schema)}
	if !otherFeeds {
		paths = append(paths, database+reporting.FileSuffix, database+reporting.FileSuffix+"-journal")
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	}), nil
}
