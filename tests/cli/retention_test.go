package cli_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestEraseAndPruneBesideAServer(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		s := startServe(t, "--db", database)
		appendEvents(t, database, paidOrder, paidOrder, paidOrder)
		runOutfeed(t, "get", "1", "--addr", s.grpc).expect(t, 0, "total")

		runOutfeed(t, "erase", "--db", database).expect(t, exitUsage, "entity tenant")
		runOutfeed(t, "erase", "--db", database, "--entity", "42").expect(t, exitUsage, "needs --type")
		runOutfeed(t, "erase", "--db", database, "--tenant", "").expect(t, exitUsage, "is empty")
		runOutfeed(t, "erase", "--db", database, "--tenant", "other").expect(t, 0, "erased: 0")
		runOutfeed(t, "erase", "--db", database, "--type", "oder", "--entity", "42").expect(t, exitUsage, `no type "oder"`, `"order"`)
		runOutfeed(t, "erase", "--db", database, "--type", "order", "--entity", "42").expect(t, 0, "erased: 3")
		runOutfeed(t, "replay", "--addr", s.grpc, "--json").expect(t, 0, `"erased":true`)
		if page := s.text(t, "/v1/events"); !strings.Contains(page, `"erased":true`) {
			t.Errorf("the page has no mark: %s", page)
		}
		runOutfeed(t, "get", "1", "--addr", s.grpc).expect(t, exitNoState, "ENTITY_GONE")

		file := configFile(t, "retention: [{ type: order, compact_after: 1ms }]")
		runOutfeed(t, "prune", "--db", database).expect(t, exitUsage, "no retention")
		runOutfeed(t, "prune", "--db", database, "--config", file, "--dry-run").expect(t, 0, "order  3              0")
		runOutfeed(t, "prune", "--db", database, "--config", file).expect(t, 0, "order  3          0")
		runOutfeed(t, "get", "1", "--addr", s.grpc).expect(t, exitNoState, "EVENT_NOT_FOUND")

		stream := subscribeAll(t, feedkit.Dial(t, s.grpc))
		if e, err := stream.Recv(); err != nil || e.GetId() != 4 || e.GetEventType() != "erased" {
			t.Fatalf("got %v, %v", e, err)
		}
		runOutfeed(t, "new-epoch", "--db", database).expect(t, 0)
		if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
			t.Errorf("after a new epoch: %v", err)
		}
	})
}
