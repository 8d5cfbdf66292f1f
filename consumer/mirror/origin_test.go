package mirror_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestRefusesTheTrackedTableItself(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.copy = p.source
		p.produce(createItems, fill(1, 10))
		p.track(itemsTable())
		want := lines(p, p.source, itemLines)
		p.config.Tenants = []string{"org1"}
		const refusal = "the one that the producer tracks"
		for _, schema := range []string{"", "elsewhere"} {
			_ = p.refusal(mirror.New(p.source, p.conn, mirror.Config{Type: "item", Table: "items", Schema: schema}), refusal)
		}
		must(p, p.store().Reset(p.Context(), "copy", p.head()))
		if _, err := p.sink().Verify(p.Context(), p.config, mirror.VerifyOptions{Repair: true}); err == nil || !strings.Contains(err.Error(), refusal) {
			p.Errorf("a repair returned %v", err)
		}
		p.expect(want...)
	}, "postgres-sqlite", "sqlite-sqlite")
}

func TestRefusesAPartitionOrAParentOfTheTrackedTable(t *testing.T) {
	for tracked, target := range map[string]string{"items": "part", "part": "items"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			db := openKind(t, "postgres")
			p := newPair(t, db, db)
			p.produce(createItems+` partition by range (id)`, `create table part partition of items default`, fill(1, 3))
			must(p, p.feed.Track(p.Context(), tracked, itemsTable()))
			_ = p.refusal(mirror.New(db, p.conn, mirror.Config{Type: "item", Table: target}), "the one that the producer tracks")
		})
	}
}

func TestAChainOfMirrors(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 5))
		// The copy is tracked under the same type by its own feed, and mirrored again within its database.
		next := newPair(p.T, p.copy, p.copy)
		next.track(itemsTable())
		next.produce(strings.Replace(createItems, "items", "last", 1))
		must(p, next.feed.Track(p.Context(), "last", feed.Table{Type: "last", Columns: []string{"name"}}))
		next.config.Name = "last"
		next.startSink(mirror.New(p.copy, next.conn, mirror.Config{Type: "item", Table: "last"}))
		p.start()
		want := lines(p, p.source, itemLines)
		testkit.Eventually(p, "the rows at the end of the chain", func() bool {
			return slices.Equal(lines(p, p.copy, strings.Replace(itemLines, "items", "last", 1)), want)
		})
	})
}
