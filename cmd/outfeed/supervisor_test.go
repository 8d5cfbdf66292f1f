package main

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/internal/feedkit"
	"github.com/outfeed/outfeed/internal/testkit"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

func TestAFailingSinkAffectsNothingElse(t *testing.T) {
	kinds, preparers := configKinds, maps.Clone(sinkPreparer)
	t.Cleanup(func() { configKinds, sinkPreparer = kinds, preparers })
	var read, stoppedBeforeTheFeed atomic.Bool
	addSinkKind(sinkKind[struct{}]{name: "test", prepare: func(_ context.Context, _ *server, sink config.Sink, conn grpc.ClientConnInterface, _ struct{}) (task, error) {
		return func(ctx context.Context) error {
			switch sink.ID {
			case "panics":
				panic("bug")
			case "fails":
				return errors.New("away")
			case "gives-up":
				return permanent(errors.New("hopeless"))
			}
			// It has no token, although the configuration demands one of others.
			describe := func() bool {
				_, err := outfeedv1.NewFeedServiceClient(conn).Describe(context.Background(), &outfeedv1.DescribeRequest{})
				return err == nil
			}
			read.Store(describe())
			<-ctx.Done()
			stoppedBeforeTheFeed.Store(describe())
			return ctx.Err()
		}, nil
	}})
	file, _, err := config.Load(configFile(t, `
database: `+dbtest.SQLitePath(t)+`
grpc: { bind: 127.0.0.1:0 }
http: { bind: 127.0.0.1:0 }
tokens: [{ name: a, token: b }]
sinks: [{ id: panics, kind: test }, { id: fails, kind: test }, { id: gives-up, kind: test }, { id: works, kind: test }]
`), configKinds)
	feedkit.Must(t, err)
	s := newServer(file, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- s.run(ctx) }()

	sinks := func() []taskStatus {
		return slices.DeleteFunc(s.tasks.status(), func(task taskStatus) bool { return task.role != "sink" })
	}
	testkit.Eventually(t, "two sinks to be retried and one to read", func() bool {
		tasks := sinks()
		return read.Load() && len(tasks) == 4 && tasks[0].failures >= 3 && tasks[1].failures >= 3
	})
	if tasks := sinks(); tasks[2].state != taskFailed || tasks[2].failures != 1 || tasks[3].state != taskRunning || tasks[3].failures != 0 {
		t.Errorf("statuses: %+v", tasks)
	}
	feedkit.Must(t, s.ready(ctx))
	cancel()
	feedkit.Must(t, <-done)
	if !stoppedBeforeTheFeed.Load() {
		t.Error("the feed stopped before its sink")
	}
}
