package connector_test

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestReplicasDivideASinksShards(t *testing.T) {
	w := onPostgres(t)
	kind := w.kind().(connector.SinkKind[recordConfig])
	kind.Shardable = true
	w.kinds = []connector.Kind{kind}
	sink := connector.Sink{ID: "s", Kind: "record", Shards: 4}
	first, second := w.start(sink), w.start(sink)
	testkit.Eventually(t, "a member for each replica, and a lease for each shard", func() bool {
		var rows int
		return w.db.Raw("select count(*) from outfeed.sink_leases").Scan(&rows).Error == nil && rows == 2+4
	})
	w.append(feedkit.Events("room", 40)...)
	first.stop()
	second.awaitState("s", connector.Running, 40)
	second.stop()
	if len(w.seen) != 40 {
		t.Errorf("40 events were delivered %d times", len(w.seen))
	}
}

func TestBadShardsAreRefused(t *testing.T) {
	w := onPostgres(t)
	for count, want := range map[int]string{-1: "shards: is -1", 257: "shards: is 257", 2: "kind record cannot be split"} {
		_, err := connector.New(connector.Config{Feed: w.feed, Conn: w.conn, Kinds: w.kinds, Sinks: []connector.Sink{{ID: "s", Kind: "record", Shards: count}}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d shards: %v", count, err)
		}
	}
}
