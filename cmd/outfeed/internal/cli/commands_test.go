package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestTheCommandsAreThoseOfTheManual(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "cli.md"))
	feedkit.Must(t, err)
	commandTable := regexp.MustCompile(`(?s)\| Command \|.*?\n\n`).Find(page)
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| \\[?`([a-z-]+)").FindAllSubmatch(commandTable, -1) {
		documented = append(documented, string(row[1]))
	}
	slices.Sort(documented)

	root := new(app).rootCommand()
	root.InitDefaultCompletionCmd()
	var offered []string
	for _, cmd := range root.Commands() {
		offered = append(offered, cmd.Name())
	}
	if documented = slices.Compact(documented); !slices.Equal(offered, documented) {
		t.Errorf("the program has\n%v\nand cli.md\n%v", offered, documented)
	}
}
