package acceptance

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func nodeExample(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(testkit.Root(), "examples", "node-consumer")
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		t.Fatalf("run `make test`, or `npm ci` in the example: %v", err)
	}
	return dir
}

// nodeScript runs a module that has the example's subscribe function and an address.
func nodeScript(t *testing.T, address, script string) (*testkit.Process, io.WriteCloser) {
	cmd := exec.Command(testkit.Program(t, "node"), "--input-type=module", "--eval",
		`import { subscribe } from "./subscribe.js"; const address = process.argv[1];`+script, address)
	cmd.Dir = nodeExample(t)
	stdin, err := cmd.StdinPipe()
	must(t, err)
	return testkit.Start(t, cmd), stdin
}

// countingStream counts the responses that the server has handed to its transport.
type countingStream struct {
	grpc.ServerStream
	sent *atomic.Int64
}

func (s countingStream) SendMsg(message any) error {
	defer s.sent.Add(1)
	return s.ServerStream.SendMsg(message)
}

func TestASlowNodeHandlerStopsTheStream(t *testing.T) {
	t.Parallel()
	const total = 400
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Start(t, db)
	events := feedkit.Events("file", total)
	for i := range events {
		events[i].Payload = make([]byte, 64<<10)
	}
	must(t, f.Append(db, events...))
	var streams, sent atomic.Int64
	server := grpc.NewServer(grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		streams.Add(1)
		return handle(service, countingStream{stream, &sent})
	}))
	must(t, api.Register(server, f))

	// The handler of the first event waits for the end of stdin, while the event loop stays free to read.
	consumer, stdin := nodeScript(t, feedkit.Listen(t, server), `
		for await (const { events } of subscribe(address, { maxBatchEvents: 1, untilHead: true })) {
			for (const { id } of events) {
				console.log(id);
				if (id === "1") await process.stdin.toArray();
			}
		}`)
	consumer.WaitFor("1\n")
	last, since := sent.Load(), time.Now()
	testkit.Eventually(t, "two seconds in which the server sends nothing", func() bool {
		if now := sent.Load(); now != last {
			last, since = now, time.Now()
		}
		return time.Since(since) > 2*time.Second
	})
	if last > total/4 {
		t.Errorf("the server sent %d responses, for %d events, to a consumer that is busy with the first", last, total)
	}

	must(t, stdin.Close())
	var want strings.Builder
	for _, id := range feedkit.Range(1, total) {
		want.WriteString(strconv.FormatInt(id, 10) + "\n")
	}
	equal(t, "the ids", consumer.Output(), want.String())
	equal(t, "the number of streams", streams.Load(), 1)
}

func TestTheNodeConsumerLeavesASilentConnection(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Start(t, db)
	must(t, f.Append(db, feedkit.Events("user", 1)...))
	proxy := testkit.NewProxy(t, feedkit.Serve(t, f).Target())
	consumer, _ := nodeScript(t, proxy.Addr, `
		for await (const { events } of subscribe(address, { afterId: 0, untilId: 2, heartbeatMillis: 500 })) {
			for (const { id } of events) console.log(id);
		}`)
	consumer.WaitFor("1\n")
	proxy.Blackhole()
	must(t, f.Append(db, feedkit.Events("user", 1)...))
	consumer.WaitFor("no heartbeat")
	consumer.WaitFor("2\n")
	equal(t, "the ids", consumer.Stdout(), "1\n2\n")
}
