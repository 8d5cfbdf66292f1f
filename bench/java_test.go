package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

func BenchmarkJavaReplay(b *testing.B) {
	n := scaled(6_000_000)
	s := serve(b, history(b, n))
	defer s.Kill()
	var full float64
	rates := alternate(3,
		func() float64 {
			perSecond, megabytes := javaReplay(b, "library", s.grpc, n)
			full = max(full, megabytes)
			return perSecond
		},
		func() float64 {
			perSecond, _ := javaReplay(b, "bare", s.grpc, n)
			return perSecond
		})
	_, tenth := javaReplay(b, "library", s.grpc, max(1, n/10))
	of := " of " + number(float64(n)) + " events"
	report(b, figure{name: "Java library's replay" + of + ", against a bare generated client", value: rates[0], reference: rates[1], unit: "events/s", atLeast: 0.8})
	report(b, figure{name: "Java library's peak memory in a replay" + of + ", against a replay of a tenth", value: full, reference: tenth, unit: "MB", atMost: 1.2})
}

// javaReplay reads the first n events in a new JVM. Its young generation has a fixed size, which the JVM would
// otherwise fit to the machine. The rest of the heap may grow, so whatever the client keeps shows in the peak.
func javaReplay(b *testing.B, client, addr string, n int) (perSecond, megabytes float64) {
	jar := filepath.Join(testkit.Root(), "clients", "java", "driver", "target", "driver.jar")
	cmd := exec.Command(testkit.Program(b, "java"), "-XX:+UseSerialGC", "-Xmn64m", "-cp", jar, "io.outfeed.driver.Replay", client, addr, strconv.Itoa(n))
	_, err := cmd.StdinPipe() // It stays until this closes.
	must(b, err)
	java := testkit.Start(b, cmd)
	defer java.Kill()
	testkit.Eventually(b, "the replay to end", func() bool { return strings.HasSuffix(java.Stdout(), "\n") || java.Exited() })
	var seconds float64
	_, err = fmt.Sscan(java.Stdout(), &seconds)
	if err != nil {
		b.Fatalf("the replay has failed: %s", java.Output())
	}
	return float64(n) / seconds, peakMB(java.Pid())
}
