package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

func BenchmarkNodeConsumer(b *testing.B) {
	n := scaled(1_000_000)
	perSecond, full := nodeReplay(b, n)
	_, tenth := nodeReplay(b, scaled(100_000))
	of := " of " + number(float64(n)) + " events"
	report(b, figure{name: "Node example's peak memory in a replay" + of + ", against a replay of a tenth", value: full, reference: tenth, unit: "MB", atMost: 1.2})
	report(b, figure{name: "Node example's replay" + of + ", with state and a stored cursor", value: perSecond, unit: "events/s"})
}

func nodeReplay(b *testing.B, n int) (perSecond, megabytes float64) {
	s := serve(b, history(b, n))
	defer s.Kill()
	out, in, err := os.Pipe()
	must(b, err)
	defer out.Close()
	cmd := exec.Command(testkit.Program(b, "node"), filepath.Join(testkit.Root(), "examples", "node-consumer", "main.js"), s.grpc, filepath.Join(b.TempDir(), "cursor"))
	cmd.Stdout = in
	node := testkit.Start(b, cmd)
	defer node.Kill()
	must(b, in.Close())

	lines := bufio.NewScanner(out)
	perSecond = rate(n, func() {
		for id := 1; id <= n; id++ {
			if !lines.Scan() || !bytes.HasPrefix(lines.Bytes(), fmt.Appendf(nil, `{"id":"%d",`, id)) {
				b.Fatalf("line %d is %q", id, lines.Text())
			}
		}
	})
	if megabytes = peakMB(node.Pid()); megabytes == 0 {
		b.Fatal("the consumer has ended")
	}
	return perSecond, megabytes
}
