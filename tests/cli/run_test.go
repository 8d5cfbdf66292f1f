package cli_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMistakesOnTheCommandLine(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"Did you mean":          {"server"},
		"unknown flag":          {"serve", "--database=postgres://u:hunter2@127.0.0.1/app"},
		"takes only flags":      {"migrate", "postgres://u:hunter2@127.0.0.1/app"},
		`"--db" flag: it is em`: {"migrate", "--db", ""},
		"go with --print":       {"migrate", "--from", "1"},
		"none of the others":    {"migrate", "--print", "--dry-run"},
		"an event's id":         {"get", "abc"},
		"--addr: want HOST":     {"get", "1", "--addr", "7070"},
		"--log-level: want":     {"version", "--log-level", "loud"},
		"name the file":         {"validate"},
	} {
		if got := runOutfeed(t, args...).expect(t, exitUsage, want, "--help"); got.stdout != "" || strings.Contains(got.stderr, "hunter2") {
			t.Errorf("%v: %+v", args, got)
		}
	}
}

func TestFlagsWinOverVariablesWhichWinOverTheFile(t *testing.T) {
	t.Parallel()
	file := configFile(t, "database: file.db")
	for _, c := range []struct {
		want      string
		env, args []string
	}{
		{"outfeed.db", nil, nil},
		{"file.db", []string{"OUTFEED_CONFIG=" + file}, nil},
		{"variable.db", []string{"OUTFEED_DB=variable.db"}, []string{"--config", file}},
		{"flag.db", []string{"OUTFEED_DB=variable.db"}, []string{"--config", file, "--db", "flag.db"}},
	} {
		cmd := testkit.Command(t, append([]string{"migrate"}, c.args...)...)
		cmd.Env = append(cmd.Env, c.env...)
		testkit.Start(t, cmd).Output()
		if made, _ := filepath.Glob(filepath.Join(cmd.Dir, "*.db")); len(made) != 1 || filepath.Base(made[0]) != c.want {
			t.Errorf("made %v, want %s", made, c.want)
		}
	}
}

func TestHelpShowsNoVariable(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"serve", "get"} {
		cmd := testkit.Command(t, name, "--help")
		cmd.Env = append(cmd.Env, "OUTFEED_DB=hunter2", "OUTFEED_TOKEN=hunter2")
		if help := testkit.Start(t, cmd).Output(); strings.Contains(help, "hunter2") || !strings.Contains(help, "[$OUTFEED_") {
			t.Error(help)
		}
	}
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		runOutfeed(t, "migrate", "--db", database, "--tables", "consumer").expect(t, 0, "msg=migrated")
		runOutfeed(t, "migrate", "--db", database, "--dry-run").expect(t, 0, "create table")
		runOutfeed(t, "migrate", "--db", database).expect(t, 0, "msg=migrated")
		if again := runOutfeed(t, "migrate", "--db", database, "--dry-run").expect(t, 0, "up to date"); again.stdout != "" {
			t.Errorf("still pending: %s", again.stdout)
		}
		appendEvents(t, database, paidOrder)
	})
}

func TestADBACanRunThePrintedSQL(t *testing.T) {
	t.Parallel()
	cmd := testkit.Command(t, "migrate", "--print", "--schema", "outbox")
	database := dbtest.PostgresURL(t)
	dbtest.Psql(t, database, testkit.Start(t, cmd).Output()+"select outbox.append('order', '42', 'paid');")
	runOutfeed(t, "migrate", "--db", database, "--schema", "outbox").expect(t, 0, "up to date")
	if files, _ := os.ReadDir(cmd.Dir); len(files) > 0 {
		t.Errorf("printing created %v", files)
	}

	dbtest.Psql(t, database, "insert into outbox.migrations values ('feed', 999)")
	runOutfeed(t, "migrate", "--db", database, "--schema", "outbox").expect(t, exitFailure, "newer")
	finished(launchServe(t, "--db", database, "--schema", "outbox").Process).expect(t, exitFailure, "newer")
}

func TestValidate(t *testing.T) {
	t.Parallel()
	good := configFile(t, "database: postgres://u:hunter2@"+testkit.FreeAddr(t)+"/app\nhttp: { bind: 0.0.0.0:1 }\ntokens: [{ name: a, token: hunter2 }]")
	bad := configFile(t, "\uFEFFnmae: x\r\ntokens:\r\n  - token: hunter2\r\n")
	for _, got := range []outcome{
		runOutfeed(t, "validate", "--config", good).expect(t, 0, "is valid", good+":2: warning: http.bind"),
		runOutfeed(t, "validate", "--config", bad).expect(t, exitFailure, bad+":1: nmae: unknown key", bad+":3: tokens[0].name: is required"),
		runOutfeed(t, "validate", "--config", configFile(t, "http: { tls: { cert: c.pem, key: k.pem } }")).expect(t, exitFailure, "http.tls", "c.pem"),
		runOutfeed(t, "validate", "--config", "missing.yaml").expect(t, exitFailure, "missing.yaml: no such file"),
	} {
		if strings.Contains(got.stdout+got.stderr, "hunter2") {
			t.Errorf("a secret is shown: %+v", got)
		}
	}
}

func TestConfigSchemaAndVersion(t *testing.T) {
	t.Parallel()
	var schema jsonschema.Schema
	feedkit.Must(t, json.Unmarshal([]byte(runOutfeed(t, "config-schema").expect(t, 0).stdout), &schema))
	resolved, err := schema.Resolve(nil)
	feedkit.Must(t, err)
	if resolved.Validate(map[string]any{"name": "a"}) != nil || resolved.Validate(map[string]any{"nmae": "a"}) == nil {
		t.Error("the schema does not tell name from nmae")
	}
	runOutfeed(t, "version").expect(t, 0, "outfeed ", " go1.")
}

func TestTheLibraryLinksNoDriverOrCLI(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", "./feed", "./api", "./consumer")
	list.Dir = testkit.Root()
	packages := strings.Fields(testkit.Start(t, list).Output())
	if !slices.Contains(packages, "google.golang.org/grpc") {
		t.Fatalf("go list printed %v", packages)
	}
	for _, name := range packages {
		for _, unwanted := range []string{"mongo", "nats", "sqlite", "mssql", "cobra", "pflag", "progressbar", "yaml"} {
			if strings.Contains(name, unwanted) {
				t.Errorf("%s is linked", name)
			}
		}
	}
}
