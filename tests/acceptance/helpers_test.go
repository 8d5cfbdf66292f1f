package acceptance

import (
	"context"
	"encoding/json"
	"log/slog"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/reflection"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var must = feedkit.Must

// server is `outfeed serve` on an address that it keeps across restarts.
type server struct {
	*testkit.Process
	addr string
	args []string
}

func serve(t *testing.T, args ...string) *server {
	t.Helper()
	s := &server{addr: testkit.FreeAddr(t), args: args}
	s.start(t)
	return s
}

func (s *server) start(t *testing.T) {
	t.Helper()
	s.Process = testkit.Outfeed(t, s.arguments()...)
	s.WaitFor("msg=serving")
}

func (s *server) arguments() []string {
	return append([]string{"serve", "--grpc", s.addr, "--http", "127.0.0.1:0"}, s.args...)
}

// serveWithReflection serves a feed as a pull source needs it, and returns the address.
func serveWithReflection(t *testing.T, f *feed.Feed) string {
	server := grpc.NewServer()
	must(t, api.Register(server, f))
	reflection.Register(server)
	return feedkit.Listen(t, server)
}

func dialFeed(t *testing.T, addr string) *consumer.Conn {
	conn, err := consumer.Dial([]string{addr}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// startConsumer runs a consumer until the test ends or stop is called.
func startConsumer(t *testing.T, conn grpc.ClientConnInterface, config consumer.Config, sink consumer.Sink) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	var running sync.WaitGroup
	running.Go(func() {
		if err := consumer.Run(ctx, conn, config, sink); err != nil {
			t.Errorf("%s: %v", config.Name, err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// own returns the name of one of Outfeed's tables.
func own(db *gorm.DB, table string) string {
	if db.Name() == "sqlite" {
		return "outfeed_" + table
	}
	return "outfeed." + table
}

func count(t *testing.T, db *gorm.DB, from string) (n int) {
	t.Helper()
	must(t, db.Raw("select count(*) from "+from).Scan(&n).Error)
	return n
}

// run returns the stdout of a command that must succeed, however long it takes.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// jsonLines decodes the whole lines of text.
func jsonLines[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(text[:strings.LastIndex(text, "\n")+1]) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		values = append(values, value)
	}
	return values
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// replayed is a line of `outfeed replay --json`.
type replayed struct {
	ID         int64
	EntityType string `json:"entity_type"`
	EntityID   string `json:"entity_id"`
	EventType  string `json:"event_type"`
}

func (e replayed) String() string { return e.EntityType + " " + e.EntityID + " " + e.EventType }
