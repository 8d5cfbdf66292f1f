package migrations

import (
	"regexp"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Object is something that the migrations create.
type Object struct {
	// Kind is "table", "view" or "function".
	Kind string
	// Name has no schema, nor on SQLite the prefix that stands for one.
	Name string
}

var createStatement = regexp.MustCompile(`(?m)^create (?:or replace |unlogged )?(table|view|function) (?:if not exists )?"?outfeed"?[._](\w+)`)

// Objects lists what the migrations of all sets create in a dialect, at any version.
func Objects(d sqldb.Dialect) ([]Object, error) {
	var objects []Object
	for _, set := range []Set{Feed, Consumer, Sources} {
		script, err := set.script(d.In(sqldb.DefaultSchema), 0)
		if err != nil {
			return nil, err
		}
		for _, match := range createStatement.FindAllStringSubmatch(script, -1) {
			object := Object{Kind: match[1], Name: match[2]}
			if !slices.Contains(objects, object) {
				objects = append(objects, object)
			}
		}
	}
	return objects, nil
}
