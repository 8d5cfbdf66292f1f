package cli_test

import (
	"context"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// The exit codes that the manual promises.
const (
	exitFailure      = 1
	exitUsage        = 2
	exitNoState      = 3
	exitRefusedLines = 3
	exitDiffers      = 3
	exitStalled      = 4
)

// served is an `outfeed serve` process.
type served struct {
	*testkit.Process
	grpc, http string // HOST:PORT
}

// launchServe starts `outfeed serve` on free ports, and does not wait for it.
func launchServe(t testing.TB, args ...string) served {
	t.Helper()
	s := served{grpc: testkit.FreeAddr(t), http: testkit.FreeAddr(t)}
	s.Process = testkit.Outfeed(t, append([]string{"serve", "--grpc", s.grpc, "--http", s.http}, args...)...)
	return s
}

// startServe is launchServe that waits until the server is ready.
func startServe(t testing.TB, args ...string) served {
	t.Helper()
	s := launchServe(t, args...)
	s.WaitFor("msg=serving")
	return s
}

// status returns the HTTP status of a GET, or 0 if there is no answer.
func (s served) status(path string) int {
	return httpStatus(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, "http://"+s.http+path)
}

func httpStatus(client *http.Client, url string) int {
	response, err := client.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// outcome is how a command ended.
type outcome struct {
	code           int
	stdout, stderr string
}

func finished(p *testkit.Process) outcome {
	code := p.Wait()
	return outcome{code, p.Stdout(), p.Stderr()}
}

// runOutfeed runs the binary to its end.
func runOutfeed(t testing.TB, args ...string) outcome {
	t.Helper()
	return finished(testkit.Outfeed(t, args...))
}

// expect checks the exit code, and that stdout or stderr holds each text.
func (o outcome) expect(t testing.TB, code int, texts ...string) outcome {
	t.Helper()
	if o.code != code {
		t.Errorf("exit code %d, want %d\n%s%s", o.code, code, o.stdout, o.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			t.Errorf("the output lacks %q:\n%s%s", text, o.stdout, o.stderr)
		}
	}
	return o
}

func grpcurl(t testing.TB, args ...string) outcome {
	t.Helper()
	return finished(testkit.Start(t, exec.Command(testkit.Program(t, "grpcurl"), args...)))
}

func configFile(t testing.TB, text string) string {
	t.Helper()
	return testkit.WriteFile(t, "outfeed.yaml", text)
}

// appendEvents commits events to a feed that exists, as its producer would.
func appendEvents(t testing.TB, database string, events ...feed.Event) {
	t.Helper()
	db := dbtest.Open(t, database)
	feedkit.Must(t, feedkit.Open(t, db, feed.Config{Attach: true}).Append(db, events...))
}

// subscribeAll opens a stream of every event, which ends with the test or its patience.
func subscribeAll(t testing.TB, conn *grpc.ClientConn) grpc.ServerStreamingClient[outfeedv1.EventResponse] {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	stream, err := outfeedv1.NewEventServiceClient(conn).SubscribeEvents(ctx, &outfeedv1.EventSubscribeRequest{IncludePastEvents: true})
	feedkit.Must(t, err)
	_, err = stream.Header()
	feedkit.Must(t, err)
	return stream
}
