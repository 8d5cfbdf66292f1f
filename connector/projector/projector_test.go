package projector_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/sqltarget"
	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type answers = []*pb.ProjectionResponse

// record answers with a statement that notes the event's entity.
func record(r *pb.ProjectionRequest) answers {
	return sinkkit.Answer(r.GetEventId(), &pb.Execute{Sql: "insert into seen values (" + r.GetMetadata()["entityId"] + ")"})
}

// exceptThird is a sidecar that records every entity but the third.
func exceptThird(third func(*pb.ProjectionRequest) (answers, error)) sinkkit.Sidecar {
	return func(_ context.Context, r *pb.ProjectionRequest) (answers, error) {
		if r.GetStream() == "room-3" {
			return third(r)
		}
		return record(r), nil
	}
}

type fixture struct {
	*projector.Sink
	db *gorm.DB
}

func newFixture(t *testing.T, addr string, cfg projector.Config) fixture {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	dbtest.Exec(t, db, "create table seen (n integer)")
	f := fixture{projector.New(feedkit.Dial(t, addr), sqltarget.New(db, ""), cfg), db}
	t.Cleanup(f.Close)
	return f
}

func (f fixture) expect(t *testing.T, want ...int64) {
	t.Helper()
	var got []int64
	feedkit.Must(t, f.db.Raw("select n from seen order by rowid").Scan(&got).Error)
	if !slices.Equal(got, want) {
		t.Errorf("applied %v, want %v", got, want)
	}
}

func TestAnswersInReverseAreAppliedInOrder(t *testing.T) {
	// It answers nothing before it has all, so only a pipelined client gets through.
	var held answers
	sidecar := sinkkit.Sidecar(func(_ context.Context, r *pb.ProjectionRequest) (answers, error) {
		answer := record(r)
		switch r.GetStream() {
		case "room-2":
			answer = sinkkit.Answer(r.GetEventId(), &pb.Ignore{})
		case "room-4":
			answer[0].Operation.TypeUrl = "type.googleapis.com/projection.Execute"
		}
		if held = append(answer, held...); len(held) < 5 {
			return nil, nil
		}
		return held, nil
	})
	f := newFixture(t, sidecar.Listen(t), projector.Config{})
	sinkkit.NewProducer(t, feedkit.Events("room", 5)...).Run(consumer.Config{}, f).AwaitCheckpoint(5)
	f.expect(t, 1, 3, 4, 5)
}

func TestPartitionsAreStreamsThatStayOpen(t *testing.T) {
	var mu sync.Mutex
	streams, streamOf := map[context.Context]bool{}, map[string]context.Context{}
	sidecar := sinkkit.Sidecar(func(ctx context.Context, r *pb.ProjectionRequest) (answers, error) {
		mu.Lock()
		defer mu.Unlock()
		if before, ok := streamOf[r.GetStream()]; ok && before != ctx {
			t.Errorf("%s changed its stream", r.GetStream())
		}
		streams[ctx], streamOf[r.GetStream()] = true, ctx
		return record(r), nil
	})
	f, events := newFixture(t, sidecar.Listen(t), projector.Config{Partitions: 4, MaxBatch: 7}), feedkit.Events("room", 30)
	sinkkit.NewProducer(t, append(events, events...)...).Run(consumer.Config{}, f).AwaitCheckpoint(60)
	f.expect(t, slices.Repeat(feedkit.Range(1, 30), 2)...)
	mu.Lock()
	defer mu.Unlock()
	if len(streams) != 4 {
		t.Errorf("%d streams, want 4", len(streams))
	}
}

func TestEventsInFlightAreSentAgainAfterAReconnect(t *testing.T) {
	var proxy atomic.Pointer[testkit.Proxy]
	var cut atomic.Bool
	addr := exceptThird(func(r *pb.ProjectionRequest) (answers, error) {
		if !cut.Swap(true) {
			proxy.Load().Cut()
		}
		return record(r), nil
	}).Listen(t)
	proxy.Store(testkit.NewProxy(t, addr))
	f := newFixture(t, proxy.Load().Addr, projector.Config{})
	sinkkit.NewProducer(t, feedkit.Events("room", 5)...).Run(consumer.Config{DeadLetterAfter: 1}, f).AwaitCheckpoint(5)
	f.expect(t, 1, 2, 3, 4, 5)
}

func TestABadAnswerBlocksUnlessDeadLettersAreOn(t *testing.T) {
	operation := func(operation *anypb.Any) func(*pb.ProjectionRequest) (answers, error) {
		return func(r *pb.ProjectionRequest) (answers, error) {
			return answers{{EventId: r.GetEventId(), Operation: operation}}, nil
		}
	}
	for message, third := range map[string]func(*pb.ProjectionRequest) (answers, error){
		`unknown operation "/projection.Upsert"`: operation(&anypb.Any{TypeUrl: "/projection.Upsert"}),
		"has no operation":                       operation(nil),
		"projection.Execute is malformed":        operation(&anypb.Any{TypeUrl: "/projection.Execute", Value: []byte{0xff}}),
		"takes only Execute":                     operation(&anypb.Any{TypeUrl: "/projection.InsertOne"}),
		"without SQL":                            operation(&anypb.Any{TypeUrl: "/projection.Execute"}),
		"did not answer within 300ms":            func(*pb.ProjectionRequest) (answers, error) { return nil, nil },
		"handler threw":                          func(*pb.ProjectionRequest) (answers, error) { return nil, status.Error(codes.Unknown, "handler threw") },
		`unknown eventId "3"`:                    func(*pb.ProjectionRequest) (answers, error) { return sinkkit.Answer("3", &pb.Ignore{}), nil },
		"no such table": func(r *pb.ProjectionRequest) (answers, error) {
			return sinkkit.Answer(r.GetEventId(), &pb.Execute{Sql: "insert into seen values (3); delete from nowhere"}), nil
		},
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, exceptThird(third).Listen(t), projector.Config{Timeout: 300 * time.Millisecond})
			p := sinkkit.NewProducer(t, feedkit.Events("room", 5)...)
			r := p.Run(consumer.Config{}, f)
			r.Await("an error that blames event 3", func(s consumer.Status) bool {
				blamed, ok := errors.AsType[*consumer.EventError](s.Err)
				return ok && s.Attempts >= 2 && s.Checkpoint == 2 && blamed.Event.ID == 3 && strings.Contains(blamed.Error(), message)
			})
			feedkit.Must(t, r.Stop())
			f.expect(t, 1, 2)

			p.Run(consumer.Config{DeadLetterAfter: 3}, f).AwaitCheckpoint(5)
			f.expect(t, 1, 2, 4, 5)
			store, err := consumer.OpenStore(t.Context(), f.db, "")
			feedkit.Must(t, err)
			if letters, err := store.DeadLetters(t.Context(), "sink", 0, 9); err != nil || len(letters) != 1 || letters[0].Event.ID != 3 {
				t.Errorf("dead letters: %v, %v", letters, err)
			}
		})
	}
}

func TestARepeatedAnswerIsReportedAndAppliedOnce(t *testing.T) {
	for _, events := range []int{3, 5} { // It comes when nothing is in flight, or amid other answers.
		t.Run(fmt.Sprint(events), func(t *testing.T) {
			var log testkit.Buffer
			twice := exceptThird(func(r *pb.ProjectionRequest) (answers, error) { return append(record(r), record(r)...), nil })
			f := newFixture(t, twice.Listen(t), projector.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			r := sinkkit.NewProducer(t, feedkit.Events("room", events)...).Run(consumer.Config{}, f)
			r.AwaitCheckpoint(int64(events))
			f.expect(t, feedkit.Range(1, int64(events))...)
			testkit.Eventually(t, "the report", func() bool {
				both := log.String() + r.Log.String()
				return strings.Contains(both, "answered twice") && strings.Contains(both, "of event 3")
			})
		})
	}
}

func TestAFrozenSidecarMakesNoDeadLetters(t *testing.T) {
	proxy := testkit.NewProxy(t, exceptThird(func(r *pb.ProjectionRequest) (answers, error) { return record(r), nil }).Listen(t))
	f := newFixture(t, proxy.Addr, projector.Config{Timeout: 300 * time.Millisecond})
	p := sinkkit.NewProducer(t, feedkit.Events("room", 1)...)
	r := p.Run(consumer.Config{DeadLetterAfter: 2}, f)
	r.AwaitCheckpoint(1)
	proxy.Blackhole()
	p.Add(feedkit.Events("room", 2)...)
	if err := r.AwaitBlocked(1, 3); !strings.Contains(err.Error(), "did not answer event 2, or any other call") {
		t.Errorf("blocked by %v", err)
	}
	proxy.Cut()
	r.AwaitCheckpoint(3)
	f.expect(t, 1, 1, 2)
}

func TestTheTimeoutIsForSilenceAndNotForTheWholeBatch(t *testing.T) {
	slow := sinkkit.Sidecar(func(_ context.Context, r *pb.ProjectionRequest) (answers, error) {
		time.Sleep(20 * time.Millisecond)
		return sinkkit.Answer(r.GetEventId(), &pb.Ignore{}), nil
	})
	f := newFixture(t, slow.Listen(t), projector.Config{Timeout: 2 * time.Second})
	_, err := f.Open(t.Context(), "sink")
	feedkit.Must(t, err)
	events := make([]consumer.Event, 120)
	for i := range events {
		events[i].ID = int64(i + 1)
	}
	feedkit.Must(t, f.Apply(t.Context(), consumer.Batch{Events: events}))
}
