package bench

import (
	"path/filepath"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// The JVM's young generation has a fixed size, which it would otherwise fit to the machine. The rest of the heap may
// grow, so whatever the client keeps shows in the peak.
func BenchmarkJavaReplay(b *testing.B) {
	jar := filepath.Join(testkit.Root(), "clients", "java", "driver", "target", "driver.jar")
	compareWithBareClient(b, "Java", testkit.Program(b, "java"), "-XX:+UseSerialGC", "-Xmn64m", "-cp", jar, "io.outfeed.driver.Replay")
}
