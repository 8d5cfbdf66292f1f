package sqltarget_test

import (
	"context"
	"slices"
	"testing"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/sqltarget"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

func TestATransactionLargerThanABatchCommitsWhole(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	dbtest.Exec(t, db, "create table commits (xid bigint)")
	p := sinkkit.NewProducerOn(t, db, feedkit.Events("line", 5)...)
	p.Add(feedkit.Events("line", 3)...)
	sidecar := sinkkit.Sidecar(func(_ context.Context, request *projection.ProjectionRequest) ([]*projection.ProjectionResponse, error) {
		return sinkkit.Answer(request.GetEventId(), &projection.Execute{Sql: "insert into commits values (txid_current())"}), nil
	})
	sink := projector.New(feedkit.Dial(t, sidecar.Listen(t)), sqltarget.New(db, ""), projector.Config{MaxBatch: 2})
	t.Cleanup(sink.Close)
	p.Run(consumer.Config{}, sink).AwaitCheckpoint(8)

	var sizes []int
	feedkit.Must(t, db.Raw("select count(*) from commits group by xid order by xid").Scan(&sizes).Error)
	if !slices.Equal(sizes, []int{5, 3}) {
		t.Fatalf("the commits had %v events, want 5 and 3", sizes)
	}
}
