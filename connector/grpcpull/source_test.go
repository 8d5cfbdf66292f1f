package grpcpull_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const only = grpcpull.DefaultPartition

func q(db *gorm.DB, query string) string {
	d, _ := sqldb.NewDialect(db.Name(), "")
	return d.Q(query)
}

func TestResumesAfterBrokenStreamsAndRestarts(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		pool, _ := db.DB()
		pool.SetMaxOpenConns(1)
		endings := []codes.Code{codes.OK, codes.Unavailable, codes.Internal, codes.Unknown, codes.ResourceExhausted, codes.Aborted, codes.DeadlineExceeded}
		for _, last := range []int64{100, 200} {
			r := run(t, db, pulling(t, func(_ string, after int64, out sender) error {
				_ = sendRange(out, after, min(after+10, last))
				return status.Error(endings[int(after/10)%len(endings)], "broken")
			}))
			r.expect(only, feedkit.Range(1, last))
			r.stop()
			feedkit.Must(t, r.wait())
		}
	})
}

func TestAPermanentStatusStopsEveryPartitionAfterCommitting(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	for i, code := range []codes.Code{codes.PermissionDenied, codes.Unauthenticated, codes.OutOfRange, codes.FailedPrecondition, codes.InvalidArgument, codes.Unimplemented, codes.NotFound} {
		c := pulling(t, func(partition string, after int64, out sender) error {
			if partition == "quiet" {
				return hang(out)
			}
			_ = sendRange(out, after, after+20)
			return status.Error(code, "no")
		})
		c.Partitions = []string{"quiet", "refused"}
		r := run(t, db, c)
		if err := r.wait(); status.Code(err) != code || !strings.Contains(err.Error(), "partition refused") {
			t.Fatalf("got %v, want %s", err, code)
		}
		r.expect("refused", feedkit.Range(1, int64(20*i+20)))
	}
}

func TestTheCallersInterceptorsApplyAndFailuresAreReported(t *testing.T) {
	var calls atomic.Int32
	intercept := func(ctx context.Context, d *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, o ...grpc.CallOption) (grpc.ClientStream, error) {
		return next(metadata.AppendToOutgoingContext(ctx, "attempt", fmt.Sprint(calls.Add(1))), d, conn, method, o...)
	}
	c := pulling(t, func(partition string, after int64, out sender) error {
		if metadata.ValueFromIncomingContext(out.Context(), "attempt")[0] == "1" {
			return status.Error(codes.Unavailable, "not yet")
		}
		return upTo(1)(partition, after, out)
	}, grpc.WithStreamInterceptor(intercept))
	health := make(chan error, 8)
	c.OnHealth = func(err error) { health <- err }
	run(t, dbtest.Open(t, dbtest.SQLitePath(t)), c).expect(only, []int64{1})
	if failure, recovery := <-health, <-health; status.Code(failure) != codes.Unavailable || recovery != nil {
		t.Fatalf("the host heard %v, then %v", failure, recovery)
	}
}

func TestASilentStreamIsCalledAgainAfterTheTimeout(t *testing.T) {
	c := pulling(t, func(partition string, after int64, out sender) error {
		return upTo(min(after+1, 3))(partition, after, out)
	})
	c.Timeout = 200 * time.Millisecond
	run(t, dbtest.Open(t, dbtest.SQLitePath(t)), c).expect(only, feedkit.Range(1, 3))
}

// waitsForRoom reports whether a goroutine is blocked on a full queue.
func waitsForRoom() bool {
	stacks := make([]byte, 4<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return regexp.MustCompile(`\[select[^\]]*\]:\n[^\n]*grpcpull\.\(\*queue\)\.put`).Match(stacks)
}

func TestAFullQueuePushesBackOnTheStream(t *testing.T) {
	const total = 400
	db, begin := dbtest.Open(t, dbtest.PostgresURL(t)), make(chan struct{})
	var sent, received atomic.Int64
	c := pulling(t, func(_ string, after int64, out sender) error {
		<-begin
		for id := after + 1; id <= total && out.Send(&response{Id: id, EntityId: strings.Repeat("x", 16<<10)}) == nil; id++ {
			sent.Store(id)
		}
		return hang(out)
	}, grpc.WithStaticStreamWindowSize(64<<10))
	convert := c.Convert
	c.QueueCapacity, c.Convert = 4, func(at grpcpull.Position, r *response) (grpcpull.Page, error) {
		received.Add(1)
		return convert(at, r)
	}
	r, lock := run(t, db, c), db.Begin()
	defer lock.Rollback()
	dbtest.Exec(t, lock, `lock table outfeed.pending`)
	close(begin)
	testkit.Eventually(t, "the queue to fill", func() bool { return received.Load() >= 6 })
	// A source without a bound never waits, and reads on until the stream has nothing more.
	testkit.Eventually(t, "the receiver to wait for room", func() bool { return waitsForRoom() || received.Load() == total })
	// A batch of up to five, a full queue, and one in the receiver's hands.
	if received.Load() > 10 || sent.Load() > 40 {
		t.Fatalf("with nothing committed, %d responses were sent and %d received", sent.Load(), received.Load())
	}
	lock.Rollback()
	r.expect(only, feedkit.Range(1, total))
}

func TestAnEventThatTheFeedRefusesIsSetAside(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		c := pulling(t, upTo(5))
		convert := c.Convert
		c.Convert = func(at grpcpull.Position, r *response) (grpcpull.Page, error) {
			page, err := convert(at, r)
			switch item := &page.Items[0]; r.Id {
			case 2:
				item.Event.Payload = make([]byte, 3<<20)
			case 4:
				item.Err = errors.New("un\x00readable")
			}
			return page, err
		}
		run(t, db, c).expect(only, []int64{1, 3, 5})
		var rejects []struct {
			Cause   string
			Payload []byte
		}
		feedkit.Must(t, db.Raw(q(db, `select cause, payload from outfeed.source_rejects order by id`)).Scan(&rejects).Error)
		if len(rejects) != 2 || !strings.Contains(rejects[0].Cause, "Payload has 3145728 bytes") || len(rejects[0].Payload) != 3<<20 || rejects[1].Cause != "un\uFFFDreadable" {
			t.Fatalf("got %d rejects: %.80v", len(rejects), fmt.Sprint(rejects))
		}
	})
}

func TestAKeyDropsRepeatsForAsLongAsItKeepsComing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		var last atomic.Int64
		c := pulling(t, nil)
		c.Stream, c.DedupWindow = nil, time.Hour
		c.Poll = func(context.Context, *request, ...grpc.CallOption) (*response, error) {
			return &response{Id: last.Load()}, nil
		}
		c.Convert = func(at grpcpull.Position, r *response) (page grpcpull.Page, _ error) {
			for _, id := range append(feedkit.Range(1, r.Id), feedkit.Range(1, r.Id)...) {
				page.Items = append(page.Items, grpcpull.Item{Key: fmt.Sprint(id), Event: feed.Event{EntityType: at.Partition, EntityID: fmt.Sprint(id), Type: "seen"}})
			}
			return page, nil
		}
		for range 3 {
			r, n := run(t, db, c), last.Add(1)
			r.expect(only, feedkit.Range(1, n))
			r.stop()
			dbtest.Exec(t, db, q(db, `update outfeed.source_keys set expires = expires - 40 * 60000`))
		}
	})
}

func TestConfigIsChecked(t *testing.T) {
	f := feedkit.Open(t, dbtest.Open(t, dbtest.SQLitePath(t)), feed.Config{})
	for want, spoil := range map[string]func(*config){
		"Config.ID":            func(c *config) { c.ID = "" },
		"exactly one":          func(c *config) { c.Stream = nil },
		"Request and Convert":  func(c *config) { c.Convert = nil },
		"must not be negative": func(c *config) { c.Interval = -1 },
		"named twice":          func(c *config) { c.Partitions = []string{"a", "a"} },
		`partition "a/b"`:      func(c *config) { c.Partitions = []string{"a/b"} },
	} {
		c := pulling(t, nil)
		spoil(&c)
		if _, err := grpcpull.New(t.Context(), f, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPanicInConvertStopsOnlyTheSource(t *testing.T) {
	c := pulling(t, upTo(5))
	convert := c.Convert
	c.Convert = func(at grpcpull.Position, r *response) (grpcpull.Page, error) {
		if r.Id == 3 {
			panic("bug")
		}
		return convert(at, r)
	}
	r := run(t, dbtest.Open(t, dbtest.SQLitePath(t)), c)
	if err := r.wait(); err == nil || !strings.Contains(err.Error(), "panic: bug") {
		t.Fatalf("got %v", err)
	}
	r.expect(only, []int64{1, 2})
}
