package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

const library = `package lib
import "example.com/m/internal/hidden"
const Limit = 10
var Default *Client
type Client struct { Name string; private int }
func (Client) Each(visit func(id int64) bool, types ...string) {}
type Sink interface { Apply(n int) error }
type Fault = hidden.Fault
`

func listLibrary(t *testing.T, change *strings.Replacer) []string {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":                    "module example.com/m\ngo 1.26\n",
		"lib/lib.go":                library,
		"internal/hidden/hidden.go": "package hidden\ntype Fault struct { Code int }\nfunc Helper() {}\n",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(change.Replace(text)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	lines, err := goAPI(dir)
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestOnlyBreaksOfTheGoAPIAreReported(t *testing.T) {
	baseline := strings.Join(listLibrary(t, strings.NewReplacer()), "\n")
	const each = "method (Client) Each(func(int64) bool, ...string)"
	for _, c := range []struct{ old, new, lost string }{
		{"Limit = 10", "Limit = 9", "const Limit untyped int = 10"},
		{"var Default", "var fallback", "var Default *Client"},
		{"Name string", "Name []byte", "field Client.Name string"},
		{"(Client) Each", "(*Client) Each", each},
		{"...string", "[]string", each},
		{"error }", "error; Close() }", "type Sink interface { Apply(int) error }"},
		{"Code int", "Status int", "field Fault.Code int"},
		{"private int", "Added bool", ""},
		{"visit func(id", "each func(n", ""},
		{"Helper", "Other", ""},
	} {
		lost := strings.Join(missing(baseline, listLibrary(t, strings.NewReplacer(c.old, c.new))), "\n")
		if strings.TrimPrefix(lost, "lib: ") != c.lost {
			t.Errorf("%q for %q lost %q, want %q", c.new, c.old, lost, c.lost)
		}
	}
}

func TestOnlyDocumentedNamesArePromises(t *testing.T) {
	lines := append(listLibrary(t, strings.NewReplacer()), "deep/other: const Limit untyped int = 1")
	got := documented(lines, "The Default is prose. `lib.Limit` is code, as is\n```go\nc.Each(visit, c.Name)\n```\nBut not a Sink.")
	slices.Sort(got)
	want := []string{
		"lib: const Limit untyped int = 10",
		"lib: field Client.Name string",
		"lib: method (Client) Each(func(int64) bool, ...string)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("kept %q, want %q", got, want)
	}
}

func TestTheBinarysPromisesAreListed(t *testing.T) {
	cli, err := commands(testkit.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	keys, err := configKeys(testkit.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"outfeed serve --db VALUE, or $OUTFEED_DB", "outfeed replay --json", "outfeed checkpoint show",
		"$.track[] object, requiring table", "$.sources[grpc].config.queue_capacity integer",
	} {
		if !slices.Contains(cli, want) && !slices.Contains(keys, want) {
			t.Errorf("%q is not listed", want)
		}
	}
}
