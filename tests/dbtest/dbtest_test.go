package dbtest

import (
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
)

func TestEachDatabaseIsNew(t *testing.T) {
	for range 2 {
		Each(t, func(t *testing.T, db *gorm.DB) { Exec(t, db, "create table once (id int)") })
	}
}

func TestCrashRunsRecoveryAndRestartDoesNot(t *testing.T) {
	server := StartServer(t, "work_mem=5MB")
	url := server.NewDatabase()
	Psql(t, url, "create table kept as select 1; create unlogged table lost as select 1;")
	const counts = "select (select count(*) from kept), (select count(*) from lost), current_setting('work_mem')"

	server.Restart()
	if got := Psql(t, url, counts); got != "1|1|5MB\n" {
		t.Errorf("after a restart: %q", got)
	}
	server.Crash()
	if got := Psql(t, url, counts); got != "1|0|5MB\n" || !strings.Contains(server.Log(), "automatic recovery") {
		t.Errorf("after a crash: %q", got)
	}
}

func TestCopiesOfAServer(t *testing.T) {
	primary := StartServer(t)
	url := primary.NewDatabase()
	Psql(t, url, "create table t as select 1 as n")
	standby, clone, restored := primary.Standby(), primary.Clone(), primary.NewDatabase()
	Psql(t, restored, Tool(t, "pg_dump", url))
	Psql(t, url, "insert into t values (10)")
	standby.CatchUp(primary)
	standby.Promote()

	for copyURL, want := range map[string]string{standby.URLOf(url): "111\n", clone.URLOf(url): "101\n", restored: "101\n"} {
		if got := Psql(t, copyURL, "insert into t values (100); select sum(n) from t"); got != want {
			t.Errorf("%s: sum %q, want %q", copyURL, got, want)
		}
	}
}

func TestOpenWorksThroughPgBouncer(t *testing.T) {
	db := Open(t, PgBouncer(t, PostgresURL(t)))
	var group errgroup.Group
	for range 16 {
		group.Go(func() error {
			for i := range 20 {
				if err := db.Exec("select ?::int, pg_sleep(0.001)", i).Error; err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}
