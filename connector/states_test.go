package connector_test

import (
	"errors"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestTheHostsCallbacksDoNotReachASinksState(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		notice := func(tx *gorm.DB) {
			if strings.HasSuffix(tx.Statement.Table, "sink_states") {
				t.Errorf("the host's callback ran on %s", tx.Statement.Table)
			}
		}
		feedkit.Must(t, errors.Join(
			db.Callback().Create().Before("*").Register("notice", notice),
			db.Callback().Query().Before("*").Register("notice", notice),
			db.Callback().Update().Before("*").Register("notice", notice),
		))
		w := newWorld(t, db)
		w.append(feedkit.Events("room", 1)...)
		r := w.start(connector.Sink{ID: "s", Kind: "record", From: connector.From{Start: connector.StartNow}})
		feedkit.Must(t, r.Replay(t.Context(), "s", connector.Start{}, 0))
		r.awaitReplay(connector.ReplayFinished, 1)
	})
}
