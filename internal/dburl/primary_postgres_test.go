package dburl_test

import (
	"errors"
	"testing"

	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestOpenPrimaryKeepsNoConnectionToAStandby(t *testing.T) {
	primary := dbtest.StartServer(t)
	proxy, url := dbtest.Proxy(t, primary.Standby().URL)
	db, err := dburl.OpenPrimary(url)
	if err != nil {
		t.Fatal(err)
	}
	defer dburl.Close(db)
	if err := db.Exec("select 1").Error; !errors.Is(err, sqldb.ErrStandby) {
		t.Errorf("a read while the address leads to a standby: %v", err)
	}
	proxy.Retarget(primary.Addr)
	dbtest.Exec(t, db, "create table written ()")
}
