package guides

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// fenced matches a block of code, with its language and its text.
var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// read returns a file of the repository.
func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// blocks returns the text of a page's blocks in one language.
func blocks(t *testing.T, path, language string) []string {
	t.Helper()
	var found []string
	for _, block := range fenced.FindAllStringSubmatch(read(t, path), -1) {
		if block[1] == language {
			found = append(found, block[2])
		}
	}
	if found == nil {
		t.Fatalf("%s has no block of %s", path, language)
	}
	return found
}
