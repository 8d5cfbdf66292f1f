package migrations_test

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/feed/feedtest"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestTenReplicasMigrateAtOnce(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		var group errgroup.Group
		var replicas []*gorm.DB
		for range 10 {
			replicas = append(replicas, dbtest.Open(t, url))
		}
		for _, db := range replicas {
			group.Go(func() error { return migrations.Feed.Apply(t.Context(), db, "") })
		}
		feedkit.Must(t, group.Wait())
		if script, err := migrations.Feed.Pending(t.Context(), replicas[0], ""); script != "" || err != nil {
			t.Errorf("still to do: %.40q, %v", script, err)
		}
	})
}

func TestCurrentSchemaNeedsNoWrite(t *testing.T) {
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	feedkit.Must(t, migrations.Feed.Apply(t.Context(), db, ""))
	migrating := db.Begin()
	defer migrating.Rollback()
	feedkit.Must(t, migrating.Exec("select pg_advisory_xact_lock(1869968486, 0)").Error)
	readOnly := dbtest.Open(t, dbtest.WithParam(t, url, "default_transaction_read_only", "on"))
	feedkit.Must(t, migrations.Feed.Apply(t.Context(), readOnly, ""))
}

func TestNewerSchemaIsRefused(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		feedkit.Must(t, migrations.Feed.Apply(t.Context(), db, ""))
		table := map[string]string{"postgres": "outfeed.migrations", "sqlite": "outfeed_migrations"}[db.Name()]
		dbtest.Exec(t, db, "insert into "+table+" values ('feed', 99)")
		for _, attach := range []bool{false, true} {
			if _, err := feed.Open(t.Context(), db, feed.Config{Attach: attach}); !errors.Is(err, migrations.ErrNewer) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestScriptMakesWorkingFeedInAnySchema(t *testing.T) {
	dbtest.EachURL(t, func(t *testing.T, url string) {
		db := dbtest.Open(t, url)
		config := feed.Config{Schema: "order", Attach: true} // a reserved word
		if _, err := feed.Open(t.Context(), db, config); err == nil || !strings.Contains(err.Error(), "no current feed") {
			t.Errorf("attaching to an empty database: %v", err)
		}
		script, err := migrations.Feed.Script(db.Name(), config.Schema, 0)
		feedkit.Must(t, err)
		if db.Name() == "postgres" {
			dbtest.Psql(t, url, script)
		} else {
			pool, _ := db.DB()
			_, err := pool.ExecContext(t.Context(), script)
			feedkit.Must(t, err)
		}
		f := feedkit.Open(t, db, config)
		published := feedtest.Record(t, f)
		feedkit.Must(t, f.Append(db, feedkit.Events("a", 1)...))
		published.Expect("a 1 created")
	})
}

func TestUnusableDatabasesAreRefused(t *testing.T) {
	server := dbtest.StartServer(t)
	db := dbtest.Open(t, server.URL)
	if _, err := feed.Open(t.Context(), db, feed.Config{Schema: `x"; drop`}); err == nil || !strings.Contains(err.Error(), "lower-case letters") {
		t.Errorf("a bad schema name: %v", err)
	}
	dbtest.Exec(t, db, "create database ascii encoding 'SQL_ASCII' locale 'C' template template0")
	ascii := dbtest.Open(t, strings.Replace(server.URL, "/postgres?", "/ascii?", 1))
	if _, err := feed.Open(t.Context(), ascii, feed.Config{}); err == nil || !strings.Contains(err.Error(), "SQL_ASCII") {
		t.Errorf("a database that is not UTF-8: %v", err)
	}
}
