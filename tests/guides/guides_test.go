package guides

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

var (
	address = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	prompt  = regexp.MustCompile(`(?m)^\$ `)
)

// TestTheGuidesRunAsWritten types each guide into one shell, in an empty folder and beside a PostgreSQL of its own.
// A block of sh must succeed. In a block of console, each command is repeated until it prints the lines under it,
// where "…" stands for any text within a line. Only the ports are replaced.
func TestTheGuidesRunAsWritten(t *testing.T) {
	pages, err := fs.Glob(os.DirFS(testkit.Root()), "docs/guides/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no guides: %v", err)
	}
	for _, page := range pages {
		t.Run(strings.TrimPrefix(page, "docs/guides/"), func(t *testing.T) {
			t.Parallel()
			free := map[string]string{"127.0.0.1:7070": testkit.FreeAddr(t), "127.0.0.1:7071": testkit.FreeAddr(t)}
			text := address.ReplaceAllStringFunc(read(t, page), func(addr string) string {
				if free[addr] == "" {
					free[addr] = testkit.FreeAddr(t)
				}
				return free[addr]
			})
			sh := startShell(t, free["127.0.0.1:7070"], free["127.0.0.1:7071"])
			for _, block := range fenced.FindAllStringSubmatch(text, -1) {
				switch block[1] {
				case "sh":
					sh.run(block[2])
				case "console":
					for _, exchange := range prompt.Split(block[2], -1)[1:] {
						command, want, _ := strings.Cut(exchange, "\n")
						sh.await(command, want)
					}
				default:
					t.Fatalf("a block of %q would not be run", block[1])
				}
			}
		})
	}
}
