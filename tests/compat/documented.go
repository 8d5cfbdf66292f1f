package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// code matches Markdown's fenced blocks and inline spans.
	code       = regexp.MustCompile("(?s)```.*?```|`[^`]+`")
	identifier = regexp.MustCompile(`\w+`)
	// selector matches a package's name before one of its exports.
	selector = regexp.MustCompile(`\b([a-z]\w*)\.[A-Z]`)
	// declaration finds the package's name and the export's in a line of goAPI.
	declaration = regexp.MustCompile(`^\S*?(\w+): (?:method \(.*?\) |field .*?\.|\w+ )(\w+)`)
)

// manual returns the text of the user docs in the repository at dir.
func manual(dir string) (string, error) {
	pages, err := filepath.Glob(filepath.Join(dir, "docs", "*.md"))
	if err != nil {
		return "", err
	}
	guides, err := filepath.Glob(filepath.Join(dir, "docs", "*", "*.md"))
	if err != nil {
		return "", err
	}
	var all strings.Builder
	for _, page := range slices.Concat(pages, guides, []string{filepath.Join(dir, "README.md")}) {
		if filepath.Base(page) == "development.md" {
			continue // for contributors, who are promised nothing
		}
		text, err := os.ReadFile(page)
		if err != nil {
			return "", err
		}
		all.Write(text)
	}
	return all.String(), nil
}

// documented keeps the lines of goAPI whose package and name both stand in the manual's code.
func documented(lines []string, manual string) []string {
	shown := strings.Join(code.FindAllString(manual, -1), "\n")
	names, packages := map[string]bool{}, map[string]bool{}
	for _, name := range identifier.FindAllString(shown, -1) {
		names[name] = true
	}
	for _, match := range selector.FindAllStringSubmatch(shown, -1) {
		packages[match[1]] = true
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		match := declaration.FindStringSubmatch(line)
		return !packages[match[1]] || !names[match[2]]
	})
}
