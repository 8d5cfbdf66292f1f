package consumer_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// stallingStream calls stall after each response with events.
type stallingStream struct {
	grpc.ServerStream
	stall func() error
}

func (s stallingStream) SendMsg(m any) error {
	err := s.ServerStream.SendMsg(m)
	if resp, ok := m.(*pb.SubscribeResponse); ok && err == nil && len(resp.GetEvents()) > 0 {
		return s.stall()
	}
	return err
}

func TestAReplayThatCompactionOvertakesNamesEveryEntity(t *testing.T) {
	const users = 1000
	for name, interruption := range map[string]error{"stalled": nil, "cut off": status.Error(codes.Unavailable, "cut")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := dbtest.Open(t, dbtest.SQLitePath(t))
			f := feedkit.Open(t, db, feed.Config{Retention: []feed.Retention{{Type: "user", CompactAfter: time.Nanosecond}}})
			all := feedkit.Events("user", users)
			feedkit.Must(t, f.Append(db, all...))
			compacted := make(chan int64, 1)
			stall := func() error {
				if len(compacted) > 0 {
					return nil
				}
				if err := f.Append(db, all[users-10:]...); err != nil {
					return err
				}
				pruned, err := f.Prune(t.Context())
				if err != nil {
					return err
				}
				compacted <- pruned[0].Compacted
				return interruption
			}
			server := grpc.NewServer(grpc.WaitForHandlers(true), grpc.StreamInterceptor(
				func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
					return handler(service, stallingStream{stream, stall})
				}))
			feedkit.Must(t, api.Register(server, f))

			seen := map[string]bool{}
			sink := effectsink.New(dbtest.Open(t, dbtest.SQLitePath(t)), 1, func(_ context.Context, e consumer.Event) error {
				seen[e.EntityID] = true
				return nil
			})
			config := consumer.Config{Name: "replay", MaxBackoff: time.Millisecond, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
			conn := feedkit.Dial(t, feedkit.Listen(t, server))
			feedkit.Must(t, consumer.Replay(t.Context(), conn, config, consumer.Range{}, sink))
			if len(compacted) == 0 || <-compacted != 10 {
				t.Error("compaction did not overtake the replay")
			}
			if len(seen) != users {
				t.Errorf("the replay named %d of %d users", len(seen), users)
			}
		})
	}
}
