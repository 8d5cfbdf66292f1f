package migrations

import (
	"context"
	"fmt"
	"io/fs"
	"regexp"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Object is something that the migrations create.
type Object struct {
	// Kind is "table", "view", "function" or, on SQLite, "trigger".
	Kind string
	// Name has no schema, nor on SQLite the prefix that stands for one.
	Name string
	// Argument is the name of a function's first, which tells it from a host's function of the same name.
	Argument string
}

var (
	sets            = []Set{Feed, Consumer, Sources}
	createStatement = regexp.MustCompile(`(?m)^create (?:or replace |unlogged )?(?:(table|view|trigger) outfeed[._](\w+)` +
		`|function outfeed\.(\w+)\((?:\s|--.*)*(?:(?:in)?out )?(\w*))`)
)

// Objects lists what the migrations of all sets create in a dialect, at any version.
func Objects(d sqldb.Dialect) ([]Object, error) {
	return objects(d, func(_ Set, latest int) (int, error) { return latest, nil })
}

// Installed is Objects for the sets and versions that a schema has. The host may use the other names.
func Installed(ctx context.Context, q sqldb.Querier, d sqldb.Dialect) ([]Object, error) {
	return objects(d, func(s Set, _ int) (int, error) {
		found, err := s.readVersion(ctx, d, q)
		if err != nil {
			return 0, fmt.Errorf("reading the schema's version: %w", err)
		}
		// With neither a row nor a view to show the set, one table's name is too little to go by.
		if found.bare {
			hasView, err := dialectOf(d).exists(ctx, q, string(s)+"_version")
			if err != nil || !hasView {
				return 0, err
			}
		}
		_, err = s.script(d, found.number) // refuses a newer one
		return found.number, err
	})
}

func objects(d sqldb.Dialect, version func(s Set, latest int) (int, error)) (all []Object, _ error) {
	for _, s := range sets {
		names, err := fs.Glob(files, string(s)+"/"+d.Name()+"/*.sql")
		if err != nil {
			return nil, err
		}
		number, err := version(s, len(names))
		if err != nil {
			return nil, err
		}
		for _, name := range names[:number] {
			text, err := files.ReadFile(name)
			if err != nil {
				return nil, err
			}
			all = append(all, createdBy(string(text))...)
		}
		if number > 0 {
			all = append(all, Object{Kind: "table", Name: "migrations"}, Object{Kind: "view", Name: string(s) + "_version"})
		}
	}
	return all, nil
}

func createdBy(script string) (created []Object) {
	for _, match := range createStatement.FindAllStringSubmatch(script, -1) {
		if match[1] != "" {
			created = append(created, Object{Kind: match[1], Name: match[2]})
		} else {
			created = append(created, Object{Kind: "function", Name: match[3], Argument: match[4]})
		}
	}
	return created
}
