package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/internal/feedkit"
	"github.com/outfeed/outfeed/internal/testkit"
)

// recordingKind is `kind: record`, which notes "ID TYPE" for each event but those of the entity "poison".
type recordingKind struct {
	mu   sync.Mutex
	seen []string
}

func addRecordingKind(t *testing.T) *recordingKind {
	r := &recordingKind{}
	addKind(t, "record", func(env connector.SinkEnv) consumer.Sink {
		return effectsink.New(env.DB, 1, func(_ context.Context, e consumer.Event) error {
			if e.EntityID == "poison" {
				return errors.New("indigestible")
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.seen = append(r.seen, fmt.Sprint(e.ID, " ", e.Type))
			return nil
		})
	})
	return r
}

// expect waits for the next events, and forgets them.
func (r *recordingKind) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	testkit.Eventually(t, fmt.Sprint(want), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got, r.seen = append(got, r.seen...), nil
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("delivered %q, want %q", got, want)
	}
}

// serveSink runs a server with one sink in this process.
func serveSink(t *testing.T, database, sink string) (_ *connector.Runner, stop func()) {
	file, _, err := config.Load(configFile(t, "{ database: '"+database+"', grpc: { bind: '127.0.0.1:0' }, http: { bind: '127.0.0.1:0' }, sinks: ["+sink+"] }"), kinds)
	feedkit.Must(t, err)
	s := newServer(file, slog.New(slog.NewTextHandler(t.Output(), nil)))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- s.run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); feedkit.Must(t, <-done) })
	t.Cleanup(stop)
	testkit.Eventually(t, "the server", s.open.Load)
	return s.runner, stop
}

func awaitSink(t *testing.T, runner *connector.Runner, state connector.State, checkpoint int64) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("the sink to be %s at %d", state, checkpoint), func() bool {
		s, err := runner.Status(t.Context())
		return err == nil && s.Sinks[0].State == state && s.Sinks[0].Checkpoint == checkpoint
	})
}

// addKind gives the binary a kind of sink until the test ends.
func addKind(t *testing.T, name string, open func(connector.SinkEnv) consumer.Sink) {
	usual := kinds
	t.Cleanup(func() { kinds = usual })
	kinds = append(slices.Clone(kinds), connector.SinkKind[struct{}]{
		Name: name,
		Open: func(_ context.Context, env connector.SinkEnv, _ struct{}) (consumer.Sink, func(), error) {
			return open(env), nil, nil
		},
	})
}
