package acceptance

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

const fixtures = "testdata/upgrade"

var newFixture = flag.String("fixture", "", "write the dumps of this checkout's format into the `folder` of this name in "+fixtures)

// A history holds the things that one format has added. A release's folder has a dump of each that it knew.
var histories = []struct {
	// prefix begins the names of its files.
	prefix string
	// write returns the events that it has served, and open carries on with this checkout's binary.
	write func(t *testing.T, database string) (served string)
	open  func(t *testing.T, database, served string)
}{
	{"", writeFormat1, openFormat1},
	{"format2-", writeFormat2, openFormat2},
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	for _, history := range histories {
		if *newFixture != "" {
			dbtest.EachURL(t, func(t *testing.T, database string) {
				served := history.write(t, database)
				save(t, database, filepath.Join(fixtures, *newFixture, history.prefix+kind(database)), served)
			})
		}
		dumps, err := filepath.Glob(filepath.Join(fixtures, "*", history.prefix+"postgres.sql"))
		if err != nil || len(dumps) == 0 {
			t.Fatalf("there is no fixture %spostgres.sql: %v", history.prefix, err)
		}
		for _, dump := range dumps {
			dir := filepath.Dir(dump)
			t.Run(history.prefix+filepath.Base(dir), func(t *testing.T) {
				t.Parallel()
				dbtest.EachURL(t, func(t *testing.T, database string) {
					history.open(t, database, restore(t, database, filepath.Join(dir, history.prefix+kind(database))))
				})
			})
		}
	}
}

func kind(database string) string {
	if dburl.IsPostgres(database) {
		return "postgres"
	}
	return "sqlite"
}

func save(t *testing.T, database, fixture, served string) {
	var dump string
	if dburl.IsPostgres(database) {
		// Only recent versions of psql know \restrict.
		dump = regexp.MustCompile(`(?m)^\\(un)?restrict .*\n`).ReplaceAllString(dbtest.Tool(t, "pg_dump", "--no-owner", "--dbname", database), "")
	} else {
		dump = run(t, exec.Command(testkit.Program(t, "sqlite3"), database, ".dump"))
	}
	must(t, os.MkdirAll(filepath.Dir(fixture), 0o755))
	must(t, os.WriteFile(fixture+".sql", []byte(dump), 0o644))
	must(t, os.WriteFile(fixture+".jsonl", []byte(served), 0o644))
}

func restore(t *testing.T, database, fixture string) (served string) {
	if dburl.IsPostgres(database) {
		dbtest.Tool(t, "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "--dbname", database, "--file", fixture+".sql")
	} else {
		run(t, exec.Command(testkit.Program(t, "sqlite3"), "-bail", database, ".read "+fixture+".sql"))
	}
	text, err := os.ReadFile(fixture + ".jsonl")
	must(t, err)
	return string(text)
}

// expectUnchanged checks that a replay begins with an earlier one's events, and has all of their fields.
func expectUnchanged(t *testing.T, earlier, now string) {
	before, after := jsonLines[map[string]json.RawMessage](t, earlier), jsonLines[map[string]json.RawMessage](t, now)
	if len(before) == 0 || len(after) < len(before) {
		t.Fatalf("there were %d events, and now are %d", len(before), len(after))
	}
	for n, fields := range before {
		if fields["transaction_id"] == nil { // format 1 has none
			fields["transaction_id"] = fields["id"]
		}
		for name, value := range fields {
			equal(t, fmt.Sprintf("%s of event %s", name, fields["id"]), decoded(t, after[n][name]), decoded(t, value))
		}
	}
}

// decoded is a JSON value with its numbers' digits, however its strings are escaped.
func decoded(t *testing.T, text json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	must(t, decoder.Decode(&value))
	return value
}
