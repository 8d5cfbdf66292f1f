package bench

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// compareWithBareClient replays with a language's library and with its generated client. The program takes the arguments
// bare|library ADDRESS COUNT, prints the seconds that it took, and stays until stdin closes.
func compareWithBareClient(b *testing.B, language string, program ...string) {
	n := scaled(6_000_000)
	s := serve(b, history(b, n))
	defer s.Kill()
	replay := func(client string, n int) (perSecond, megabytes float64) {
		cmd := exec.Command(program[0], program[1:]...)
		cmd.Args = append(cmd.Args, client, s.grpc, strconv.Itoa(n))
		return replayBy(b, cmd, n)
	}
	var full float64
	rates := alternate(3,
		func() float64 {
			perSecond, megabytes := replay("library", n)
			full = max(full, megabytes)
			return perSecond
		},
		func() float64 {
			perSecond, _ := replay("bare", n)
			return perSecond
		})
	_, tenth := replay("library", max(1, n/10))
	of := " of " + number(float64(n)) + " events"
	report(b, figure{name: language + " library's replay" + of + ", against a bare generated client", value: rates[0], reference: rates[1], unit: "events/s", atLeast: 0.8})
	report(b, figure{name: language + " library's peak memory in a replay" + of + ", against a replay of a tenth", value: full, reference: tenth, unit: "MB", atMost: 1.2})
}

func replayBy(b *testing.B, cmd *exec.Cmd, n int) (perSecond, megabytes float64) {
	_, err := cmd.StdinPipe()
	must(b, err)
	client := testkit.Start(b, cmd)
	defer client.Kill()
	testkit.Eventually(b, "the replay to end", func() bool { return strings.HasSuffix(client.Stdout(), "\n") || client.Exited() })
	var seconds float64
	_, err = fmt.Sscan(client.Stdout(), &seconds)
	if err != nil {
		b.Fatalf("the replay has failed: %s", client.Output())
	}
	return float64(n) / seconds, peakMB(client.Pid())
}
