package config

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"golang.org/x/text/encoding/unicode"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/tlsconf"
	"github.com/outfeed/outfeed/tests/testkit"
)

type queueConfig struct {
	Bind     string `json:"bind,omitempty"`
	Capacity int    `json:"capacity,omitempty"`
}

func (c queueConfig) Validate() error {
	if c.Capacity < 16 {
		return errors.New("capacity: must be at least 16")
	}
	return nil
}

type tableConfig struct {
	Table string `json:"table"`
}

var kinds = []connector.Kind{
	connector.SourceKind[queueConfig]{Name: "queue", Defaults: queueConfig{Capacity: 1024}},
	connector.SinkKind[tableConfig]{Name: "table", Check: func(s connector.Sink, _ tableConfig) error {
		if len(s.From.Types) > 1 {
			return errors.New("from.types: name one type")
		}
		return nil
	}},
}

func load(t *testing.T, text string, overrides ...Override) (*File, string) {
	t.Helper()
	path := testkit.WriteFile(t, "f", text)
	file, warnings, err := Load(path, kinds, overrides...)
	if err == nil {
		err = warnings
	}
	return file, strings.ReplaceAll(err.Error(), path, "f")
}

func full(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	t.Setenv("TEST_DATABASE", "postgres://127.0.0.1/app")
	t.Setenv("TEST_TOKEN", "s3cret")
	want := &File{
		Name: "tenants", Database: "postgres://127.0.0.1/app", Schema: "feed",
		GRPC: GRPC{Listener{"0.0.0.0:7070", &tlsconf.Server{Cert: "cert.pem", Key: "key.pem", ClientCA: "ca.pem"}}, []string{"EventService"}},
		HTTP: Listener{Bind: "127.0.0.1:7071"},
		Tokens: []Token{
			{Name: "i18n", Token: "s3cret", Types: []string{"tenant"}, Tenants: []string{"Zürich"}},
			{Name: "operator", Token: "007", Admin: true},
		},
		Track:     []Track{{Type: "tenant", Table: "tenants", Columns: []string{"id", "name"}, Tenant: "org_id", SoftDelete: "deleted_at", Backfill: new(false)}},
		Retention: []Retention{{"tenant", 168 * time.Hour, 2160 * time.Hour}},
		Limits:    Limits{Subscribers: 50, ReplayConnections: 2},
		Sources:   []connector.Source{{ID: "ingest", Kind: "queue", Config: queueConfig{"127.0.0.1:50051", 1024}}},
		Sinks: []connector.Sink{{
			ID: "local-users", Kind: "table", DeadLetters: true, Rename: map[string]string{"created": "V1.UserCreated"}, Config: tableConfig{"users"},
			From: connector.From{Endpoint: dial.Config{URI: dial.URIs{"http://127.0.0.1:7080"}}, Types: []string{"user"}, Start: connector.StartNow},
		}, {
			ID: "replicated", Kind: "table", Config: tableConfig{"copies"},
			From: connector.From{Endpoint: dial.Config{URI: dial.URIs{"127.0.0.1:7080", "127.0.0.1:7081"}}, Types: []string{"user"}},
		}},
	}
	clean := full(t)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	asJSON, _ := yaml.YAMLToJSON([]byte(clean))
	for name, text := range map[string]string{
		"clean":            clean,
		"Notepad":          "\uFEFF" + crlf,
		"PowerShell":       utf16,
		"document markers": "%YAML 1.2\n---\n" + clean + "...\n",
		"comment first":    "# note\n---\n" + clean + "---\n",
		"unquoted digits":  strings.Replace(clean, `"007"`, "007", 1),
		"trailing spaces":  strings.ReplaceAll(clean, "\n", "  \n"),
		"JSON":             string(asJSON),
		"anchors": strings.NewReplacer("types: [user], start", "types: &users [user], start", "      types: [user]\n", "      types: *users\n",
			"config: { table: users }", "config: &base { table: users }", "      table: copies", "      table: copies\n      <<: *base").Replace(clean),
	} {
		if got, problems := load(t, text); problems != "" || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v\n%s", name, got, problems)
		}
	}
}

func TestEveryErrorIsReportedWithItsLine(t *testing.T) {
	_, got := load(t, strings.ReplaceAll(`# a comment
nmae: x
database: mysql://127.0.0.1/app
grpc:
  bind: 0.0.0.0:7070
  tls: { cert: c.pem }
tokens: none
track:
  - { type: a, table: a, columns: [id], history: yes }
  - { type: a, table: "${env:TEST_UNSET}" }
retention:
  - { type: a, delete_after: 1h }
  - { type: b, compact_after: 7d }
sources:
  - id: in
    kind: queue
    config:
      capacity: 3
      size: 4
sinks:
  - { id: in, kind: kafka }
  - id: out
    kind: table
    from:
      types: [a, b]
      start: later
    id: again
`, "\n", "\r\n"))
	want := []string{
		"f:2: nmae: unknown key; the keys here are name, database,",
		"f:3: database: mysql:// is not supported",
		"f:5: grpc.bind: anyone who can reach",
		"f:6: grpc.tls.key: is required",
		"f:7: tokens: want a list, not a single value",
		"f:9: track[0].history: want true or false",
		"f:10: track[1].table: the environment variable TEST_UNSET is not set",
		"f:10: track[1].columns: is required",
		"f:10: track[1].type: is the same as track[0].type",
		"f:12: retention[0].compact_after: is required with delete_after",
		"f:13: retention[1].compact_after: want a duration",
		"f:18: sources[0].config.capacity: must be at least 16",
		"f:19: sources[0].config.size: unknown key",
		`f:21: sinks[0].kind: unknown kind "kafka"; the kinds are table`,
		"f:21: sinks[0].id: is also the id of a source",
		"f:22: sinks[1].config.table: is required",
		"f:25: sinks[1].from.types: name one type",
		"f:26: sinks[1].from.start: want beginning or now",
		"f:27: this key is already set on line 22",
	}
	lines := strings.Split(got, "\n")
	if len(lines) != len(want) {
		t.Fatalf("got:\n%s", got)
	}
	for i := range want {
		if !strings.HasPrefix(lines[i], want[i]) {
			t.Errorf("got  %s\nwant %s", lines[i], want[i])
		}
	}
}

func TestMistakesAreNamedAndSecretsAreNot(t *testing.T) {
	t.Setenv("TEST_TOKEN", "hunter2")
	t.Setenv("TEST_EMPTY", "")
	for text, want := range map[string]string{
		`tokens: [{ name: a, token: ${env:TEST_TOKEN} }]`:                           "a reference needs quotes",
		`tokens: [{ name: a, token: "hunter2 }]`:                                    "f:1: invalid YAML",
		"tokens:\n- name: a\n  token:hunter2":                                       "f:3: invalid YAML",
		`tokens: [{ name: a, token: a,hunter2 }]`:                                   "unknown key on this line",
		`tokens: [{ name: a, token: *hunter2 }]`:                                    "begins with *",
		"tokens:\n- name: a\n  token: !hunter2 x":                                   "f:3: YAML tags",
		"tokens:\n- name: a\n  token: |hunter2":                                     "f:3: invalid YAML",
		`tokens: [{ name: a, token: "a${hunter2}" }]`:                               "write $${",
		`tokens: [{ name: a, token: "${env:X:-hunter2}" }]`:                         "no default value",
		`tokens: [{ name: a, token: "${env:TEST_EMPTY}" }]`:                         "tokens[0].token: is empty",
		`tokens: [{ name: a, token: "Bearer hunter2" }]`:                            "without spaces",
		`tokens: [{ name: a, token: hunter2, tenants: [] }]`:                        "tenants: is empty",
		"tokens:\n- name: a\n  token: hunter2\n  types:\n":                          "f:4: tokens[0].types: is empty",
		`tokens: [{name: a, token: hunter2}, {name: b, token: hunter2}]`:            "is the same as tokens[0].token",
		`tokens: [hunter2]`:                                                         "want a mapping",
		`limits: { subscribers: hunter2 }`:                                          "want a whole number",
		`limits: { subscribers: -1 }`:                                               "want a whole number",
		`schema: "${env:TEST_TOKEN}!"`:                                              "${env:TEST_TOKEN}",
		`database: postgres://u:hunter2/x@127.0.0.1/app`:                            "percent-encoded",
		`database: ${file:missing}`:                                                 "open missing",
		`grpc: { bind: 7070 }`:                                                      "want HOST:PORT",
		`grpc: { service_aliases: [a/b] }`:                                          "full name",
		`http: { bind: 127.0.0.1:7070 }`:                                            "the same as grpc.bind",
		"http:\n  tls:\n":                                                           "f:2: http.tls.cert: is required",
		"grpc:\n\tbind: 127.0.0.1:1":                                                "not tabs",
		"name: a\n---\nname: b":                                                     "f:3: a second YAML document",
		"name: a\nschema: Z\xfcrich":                                                "f: encoding: invalid UTF-8",
		"# name: a":                                                                 "f: the file has no settings",
		"name:\u00a0a\nschema: b":                                                   "no-break space",
		"hunter2":                                                                   "want a mapping",
		"sinks: [{id: a, kind: table, config: {table: t}, from: {token: hunter2}}]": "from.uri: is required",
	} {
		if file, got := load(t, text); file != nil || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestListeningBeyondLoopback(t *testing.T) {
	const token = "\ntokens: [{ name: a, token: b }]"
	for text, want := range map[string]string{
		`{}`:                                                            "",
		`http: { bind: "[::1]:1" }`:                                     "",
		`http: { bind: localhost:1 }`:                                   "",
		`http: { bind: ":1" }`:                                          "anyone",
		`grpc: { bind: "[::]:1" }`:                                      "anyone",
		`grpc: { bind: feed.test:1 }`:                                   "anyone",
		`grpc: { bind: ":1" }` + token:                                  "warning",
		`grpc: { bind: ":1", tls: { cert: c, key: k } }`:                "anyone",
		`grpc: { bind: ":1", tls: { cert: c, key: k } }` + token:        "",
		`grpc: { bind: ":1", tls: { cert: c, key: k, client_ca: ca } }`: "",
		"grpc: { bind: \":1\" }\nallow_unauthenticated: true":           "",
	} {
		file, got := load(t, text)
		if !strings.Contains(got, want) || (got == "") != (want == "") || (file == nil) != (want == "anyone") {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestOverridesReplaceTheFileBeforeItIsChecked(t *testing.T) {
	const text = "database: ${env:TEST_UNSET}\ngrpc: &same { bind: 127.0.0.1:1 }\nhttp: *same"
	file, problems := load(t, text, Override{Key: "database", Value: "${literal}.db", Origin: "--db"}, Override{Key: "grpc.bind", Value: "127.0.0.1:2", Origin: "--grpc"})
	if problems != "" || file.Database != "${literal}.db" || file.GRPC.Bind != "127.0.0.1:2" || file.HTTP.Bind != "127.0.0.1:1" {
		t.Errorf("got %+v\n%s", file, problems)
	}
	if _, got := load(t, "{}", Override{Key: "http.bind", Value: ":1", Origin: "--http"}); !strings.HasPrefix(got, "--http: http.bind: anyone") {
		t.Errorf("got %s", got)
	}
}

func TestTheJSONSchemaAgreesWithTheDecoder(t *testing.T) {
	schema, err := Schema(kinds)
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		full(t):                                                   true,
		`limits: { subscribers: "${env:N}" }`:                     true,
		`limits: { subscribers: many }`:                           false,
		`nmae: x`:                                                 false,
		`grpc: { tls: { cert: c } }`:                              false,
		`sinks: [{ id: a, kind: queue }]`:                         false,
		`sinks: [{ id: a, kind: table }]`:                         false,
		`sources: [{ id: a, kind: queue }]`:                       true,
		`sources: [{ id: a, kind: queue, config: { table: t } }]`: false,
		`retention: [{ type: a, compact_after: 7d }]`:             false,
	} {
		t.Setenv("N", "3")
		t.Setenv("TEST_DATABASE", "a.db")
		t.Setenv("TEST_TOKEN", "t")
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		file, problems := load(t, text)
		if err := resolved.Validate(value); (err == nil) != valid || (file != nil) != valid {
			t.Errorf("%s: want valid=%t; schema: %v; decoder: %s", text, valid, err, problems)
		}
	}
}
