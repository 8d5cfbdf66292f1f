package feed_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestReplicaRemovesNothingThatAnotherKeeps(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		keeper := feedkit.Open(t, db, feed.Config{Retention: []feed.Retention{
			{Type: "log", DeleteAfter: 100 * year},
			{Type: "user", CompactAfter: 100 * year},
			{Type: "item", CompactAfter: time.Hour},
		}})
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error, 1)
		go func() { stopped <- keeper.Run(ctx) }()
		defer stop()
		d, err := sqldb.New(db, "")
		must(t, err)
		testkit.Eventually(t, "the policies to be shared", func() bool {
			rows, err := (&reporting.List[[]feed.Retention]{DB: d, Role: "pruner"}).Read(ctx, nil)
			return err == nil && len(rows) == 1
		})
		must(t, keeper.Append(db, events("log 1 seen", "user 1 created", "user 1 updated", "item 1 created", "item 1 updated", "own 1 seen")...))
		backdate(t, keeper, db, 6)

		log := &testkit.Buffer{}
		config := feed.Config{Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
		for _, name := range []string{"log", "user", "item", "own"} {
			config.Retention = append(config.Retention, feed.Retention{Type: name, DeleteAfter: time.Second})
		}
		hasty := feedkit.Open(t, db, config)
		feedkit.Run(t, hasty)
		awaitLog(t, log, "type=own compacted=0 expired=1")
		kept, _ := replay(t, hasty, feed.Subscription{})
		expectIDs(t, kept, 1, 2, 3, 5)
		awaitLog(t, log, "keeps events for longer")

		stop()
		must(t, <-stopped)
		awaitLog(t, log, "type=item compacted=0 expired=1")
		kept, _ = replay(t, hasty, feed.Subscription{})
		expectIDs(t, kept)
	})
}
