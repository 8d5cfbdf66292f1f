package guides

import (
	"strings"
	"testing"
)

func TestTheReadmesGoIsThatOfTheExample(t *testing.T) {
	example := read(t, "feed/example_test.go")
	for _, block := range blocks(t, "README.md", "go") {
		if !strings.Contains(example, block) {
			t.Errorf("this is not in feed/example_test.go:\n%s", block)
		}
	}
}

func TestTheReadmesFirstCommandsAreThoseOfTheFirstGuide(t *testing.T) {
	guide := strings.Join(blocks(t, "docs/guides/copy-tables.md", "sh"), "")
	for command := range strings.SplitSeq(squeeze(blocks(t, "README.md", "sh")[0]), "\n") {
		if !strings.Contains(guide, command+" 2>") {
			t.Errorf("the guide does not run %s", command)
		}
	}
}
