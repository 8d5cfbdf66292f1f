package migrations

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// version is how far a set's tables have been migrated.
type version struct {
	number int
	// bare means that the tables came without their rows, as from a dump of the schema alone.
	bare bool
}

// formatOne names, for each set, a table that shows its presence, and its version if no view tells it.
var formatOne = map[Set]struct {
	table   string
	version int
}{
	Feed:     {"feed", 3},
	Consumer: {"checkpoints", 3},
	Sources:  {"source_offsets", 1},
}

func (s Set) readVersion(ctx context.Context, d sqldb.Dialect, q sqldb.Querier) (version, error) {
	found, err := dialectOf(d).exists(ctx, q, "migrations")
	if err != nil || !found {
		return version{}, err
	}
	var v version
	const latest = `select coalesce(max(version), 0) from outfeed.migrations where set_name = $1`
	err = q.QueryRowContext(ctx, d.Q(latest), string(s)).Scan(&v.number)
	if err != nil || v.number > 0 {
		return v, err
	}
	return s.readBareVersion(ctx, d, q)
}

// readBareVersion tells the version from the schema, where no row records it.
func (s Set) readBareVersion(ctx context.Context, d sqldb.Dialect, q sqldb.Querier) (version, error) {
	hasView, err := dialectOf(d).exists(ctx, q, string(s)+"_version")
	if err != nil {
		return version{}, err
	}
	hasTables, err := dialectOf(d).exists(ctx, q, formatOne[s].table)
	if err != nil || !hasTables {
		return version{}, err
	}
	loaded, err := dialectOf(d).loaded(ctx, q)
	if err != nil {
		return version{}, err
	}
	if !loaded {
		return version{}, errors.New("the tables are incomplete; is a restore running?")
	}
	v := version{number: formatOne[s].version, bare: true}
	if hasView {
		err = q.QueryRowContext(ctx, d.Q("select version from outfeed."+string(s)+"_version")).Scan(&v.number)
	}
	return v, err
}

func (s Set) versionRow(d sqldb.Dialect, number int) string {
	return fmt.Sprintf(d.Q("insert into outfeed.migrations (set_name, version) values ('%s', %d);\n"), s, number)
}

// versionView records the version in the schema itself, for a dump that leaves out the rows.
func (s Set) versionView(d sqldb.Dialect, number int) string {
	return fmt.Sprintf("%s as select %d as version;\n", dialectOf(d).replaceView(string(s)+"_version"), number)
}

// firstRows gives bare tables the rows that the migrations up to a version would have left in them.
func (s Set) firstRows(d sqldb.Dialect, number int) string {
	var b strings.Builder
	for n := 1; n <= number; n++ {
		b.WriteString(s.versionRow(d, n))
	}
	if s == Feed {
		id := dialectOf(d).randomToken()
		b.WriteString(d.Q("insert into outfeed.feed (id) select " + id + " where not exists (select 1 from outfeed.feed);\n"))
	}
	return b.String()
}
