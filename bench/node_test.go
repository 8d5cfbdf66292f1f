package bench

import (
	"path/filepath"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

func BenchmarkNodeReplay(b *testing.B) {
	compareWithBareClient(b, "Node", testkit.Program(b, "node"), filepath.Join(testkit.Root(), "clients", "node", "driver", "replay.mjs"))
}
