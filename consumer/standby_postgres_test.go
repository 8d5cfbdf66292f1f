package consumer_test

import (
	"testing"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestStoreLeavesAStandbyAfterAFailover(t *testing.T) {
	t.Parallel()
	primary := dbtest.StartServer(t)
	proxy, url := dbtest.Proxy(t, primary.URL)
	db := dbtest.Open(t, url)
	store, err := consumer.OpenStore(t.Context(), db, "")
	feedkit.Must(t, err)
	proxy.Retarget(primary.Standby().Addr)
	proxy.Cut()
	testkit.Eventually(t, "a connection to the standby", func() bool { return db.Exec("select 1").Error == nil })
	proxy.Retarget(primary.Addr)

	// A consumer loads its checkpoint before each attempt.
	_, err = store.Load(t.Context(), "billing")
	feedkit.Must(t, err)
	feedkit.Must(t, store.Reset(t.Context(), "billing", 7))
}
