package acceptance

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/outfeed/outfeed/tests/testkit"
)

var fenced = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```")

// manual holds the blocks of one language in the last release's README.md and docs.
type manual struct {
	t *testing.T
	// blocks are named as in "docs/cli.md 2".
	blocks map[string]string
	unused map[string]bool
}

// readManual fails the test at its end if a block has been neither used nor left out.
func readManual(t *testing.T, language string) *manual {
	source := testkit.ReleasedSource(t)
	pages, err := filepath.Glob(filepath.Join(source, "docs", "*.md"))
	must(t, err)
	m := &manual{t: t, blocks: map[string]string{}, unused: map[string]bool{}}
	for _, path := range append(pages, filepath.Join(source, "README.md")) {
		text, err := os.ReadFile(path)
		must(t, err)
		n := 0
		for _, match := range fenced.FindAllStringSubmatch(string(text), -1) {
			if match[1] == language {
				n++
				name := fmt.Sprint(strings.TrimPrefix(path, source+"/"), " ", n)
				m.blocks[name] = match[2]
				m.unused[name] = true
			}
		}
	}
	t.Cleanup(func() {
		if len(m.unused) > 0 && !t.Failed() {
			t.Errorf("no test runs these blocks of %s: %q", language, slices.Sorted(maps.Keys(m.unused)))
		}
	})
	return m
}

// block returns a page's nth block. Each pair of texts that follows replaces one that is the reader's to choose.
func (m *manual) block(page string, n int, replacements ...string) string {
	m.t.Helper()
	name := fmt.Sprint(page, " ", n)
	text, found := m.blocks[name]
	if !found {
		m.t.Fatalf("the manual has no block %s", name)
	}
	for pair := range slices.Chunk(replacements, 2) {
		if !strings.Contains(text, pair[0]) {
			m.t.Fatalf("block %s lacks %q", name, pair[0])
		}
	}
	delete(m.unused, name)
	return strings.NewReplacer(replacements...).Replace(text)
}

func (m *manual) leaveOut(names ...string) {
	for _, name := range names {
		delete(m.unused, name)
	}
}

// The programs are compiled into the tests in testdata/manual.
func TestReleasedManualsGo(t *testing.T) {
	t.Parallel()
	statements := readManual(t, "sql")
	clear(statements.unused) // TestReleasedManualsSQL has the others
	functions := template.FuncMap{"go": readManual(t, "go").block, "sql": statements.block}
	programs, err := template.New("programs_test.go.tmpl").Funcs(functions).ParseFiles("testdata/manual/programs_test.go.tmpl")
	must(t, err)
	var text strings.Builder
	must(t, programs.Execute(&text, nil))
	source := testkit.WriteFile(t, "programs_test.go", text.String())
	binary := filepath.Join(t.TempDir(), "programs")
	run(t, testkit.Go(testkit.Root(), "test", "-c", "-vet=off", "-ldflags=-w", "-o", binary, source))
	cmd := exec.Command(binary, "-test.v")
	cmd.Env = append(os.Environ(), "OUTFEED_TEST_BINARY="+testkit.Binary(t))
	equal(t, "the tests that passed", strings.Count(run(t, cmd), "\n--- PASS"), strings.Count(text.String(), "\nfunc Test"))
}
