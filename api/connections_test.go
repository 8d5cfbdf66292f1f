package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// awaitReaders waits for exactly these, each a consumer's name or the types of a connection in brackets.
func awaitReaders(t *testing.T, f *feed.Feed, want string) {
	t.Helper()
	testkit.Eventually(t, "the readers "+want, func() bool {
		all, err := f.Consumers(t.Context())
		feedkit.Must(t, err)
		var readers []string
		for _, c := range all {
			if c.Connection {
				c.Name = fmt.Sprint(c.Filter.Types)
			}
			readers = append(readers, c.Name)
		}
		slices.Sort(readers)
		return strings.Join(readers, " ") == want
	})
}

func TestStreamsWithoutReportsAreListedAsConnections(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Start(t, db)
	dbtest.Exec(t, db, `create table rooms (id integer primary key)`)
	feedkit.Must(t, f.Track(t.Context(), "rooms", feed.Table{Type: "rows", Columns: []string{"id"}}))
	client := outfeedv1.NewFeedServiceClient(feedkit.Serve(t, f))
	ctx, closeStreams := context.WithCancel(t.Context())
	defer closeStreams()
	of := func(entityType string) *outfeedv1.Filter { return &outfeedv1.Filter{EntityTypes: []string{entityType}} }
	for _, entityType := range []string{"silent", "reported"} {
		_, err := client.Subscribe(ctx, &outfeedv1.SubscribeRequest{Filter: of(entityType), HeartbeatMillis: 50})
		feedkit.Must(t, err)
	}
	_, err := client.SubscribeRows(ctx, &outfeedv1.SubscribeRowsRequest{EntityTypes: []string{"rows"}})
	feedkit.Must(t, err)
	serveHTTP(t, api.Handler(f)).stream("type=sse")
	awaitReaders(t, f, "[reported] [rows] [silent] [sse]")

	reports, err := client.ReportConsumer(t.Context())
	feedkit.Must(t, err)
	feedkit.Must(t, reports.Send(&outfeedv1.ReportConsumerRequest{Name: "named", Filter: of("reported")}))
	awaitReaders(t, f, "[rows] [silent] [sse] named")
	_, err = reports.CloseAndRecv()
	feedkit.Must(t, err)
	awaitReaders(t, f, "[reported] [rows] [silent] [sse] named")
	closeStreams()
	awaitReaders(t, f, "[sse] named")
}

func TestOneTokenCannotFillTheLists(t *testing.T) {
	t.Parallel()
	f := feedkit.Open(t, dbtest.Open(t, dbtest.SQLitePath(t)), feed.Config{})
	for _, connection := range []bool{false, true} {
		var listed atomic.Int64
		var joining sync.WaitGroup
		for i := range 600 {
			joining.Go(func() {
				_, err := host.NewReporter(t.Context(), f, feed.Identity{Name: fmt.Sprint(i), Owner: "greedy", Connection: connection})
				if err == nil {
					listed.Add(1)
				} else if !errors.Is(err, feed.ErrLimit) {
					t.Error(err)
				}
			})
		}
		joining.Wait()
		_, err := host.NewReporter(t.Context(), f, feed.Identity{Name: "0", Owner: "modest", Connection: connection})
		if listed.Load() != 500 || err != nil {
			t.Errorf("connections: %t; %d of one token are listed, and another token's gets %v", connection, listed.Load(), err)
		}
	}
}

func TestAConsumerThatHasComeBackIsNotForgotten(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f, other := feedkit.Start(t, db), feedkit.Open(t, db, feed.Config{Attach: true})
	c := serveHTTP(t, api.Handler(other))
	join := func(at *feed.Feed) host.Reporter {
		reporter, err := host.NewReporter(t.Context(), at, feed.Identity{Name: "export"})
		feedkit.Must(t, err)
		return reporter
	}
	forget := func() httpAnswer { return c.do(http.MethodPost, "/v1/consumers/forget?name=export") }

	elsewhere := join(f)
	awaitReaders(t, other, "export")
	forget().problem(t, 409, "CONSUMER_RUNNING")
	elsewhere.Leave()
	testkit.Eventually(t, "it to leave", func() bool {
		all, err := other.Consumers(t.Context())
		return err == nil && len(all) == 1 && all[0].Copies == 0
	})
	join(other) // which does not run, so no report of this is stored
	forget().problem(t, 409, "CONSUMER_RUNNING")
	awaitReaders(t, other, "export")
}
