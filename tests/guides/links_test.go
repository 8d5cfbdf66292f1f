package guides

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var (
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`)
	mention     = regexp.MustCompile(`[^/\w](docs/[\w/-]+\.md(?:#[\w-]+)?)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// sources returns the repository's files that have one of the extensions, without what is built or installed.
func sources(t *testing.T, extensions ...string) []string {
	var files []string
	err := fs.WalkDir(os.DirFS(testkit.Root()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "node_modules", "target", "dist", "bin", "testdata"}, entry.Name()) {
			return fs.SkipDir
		}
		if slices.Contains(extensions, path.Ext(name)) {
			files = append(files, name)
		}
		return nil
	})
	feedkit.Must(t, err)
	return files
}

// anchors returns those of a page's headings, as GitHub makes them.
func anchors(t *testing.T, page string) []string {
	var all []string
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, page), ""), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func checkTarget(t *testing.T, from, file, anchor string) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(testkit.Root(), file)); err != nil {
		t.Errorf("%s names %s, which does not exist", from, file)
	} else if anchor != "" && !slices.Contains(anchors(t, file), anchor) {
		t.Errorf("%s names #%s, which %s does not have", from, anchor, file)
	}
}

func TestLinksLeadToAFileAndAHeading(t *testing.T) {
	for _, page := range sources(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, page), ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			if file == "" {
				file = path.Base(page)
			}
			checkTarget(t, page, path.Join(path.Dir(page), file), anchor)
		}
	}
}

func TestThePagesThatCodeNamesExist(t *testing.T) {
	for _, source := range sources(t, ".go", ".yml", ".yaml", ".proto", ".sql", ".js", ".ts", ".java") {
		if strings.HasPrefix(source, "tests/acceptance/") {
			continue // they also name the pages of earlier releases
		}
		for _, match := range mention.FindAllStringSubmatch(read(t, source), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			checkTarget(t, source, file, anchor)
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := read(t, "README.md")
	for _, page := range sources(t, ".md") {
		if strings.HasPrefix(page, "docs/") && !strings.Contains(readme, "]("+page+")") {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}
