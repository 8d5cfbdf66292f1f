package feed_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/feed/feedtest"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// hostPool opens PostgreSQL as a host does, with none of the binary's settings.
func hostPool(t *testing.T, url string) *gorm.DB {
	db, err := gorm.Open(postgres.Open(url), &gorm.Config{Logger: logger.Discard})
	must(t, err)
	pool, err := db.DB()
	must(t, err)
	pool.SetMaxIdleConns(16)
	t.Cleanup(func() { _ = pool.Close() })
	return db
}

func TestClientEncodingMustBeUTF8(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	dbtest.Psql(t, url, `do $$ begin execute format('alter database %I set client_encoding = LATIN1', current_database()); end $$`)
	refused := func(what string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "client_encoding=UTF8") {
			t.Errorf("%s: %v", what, err)
		}
	}
	_, err := feed.Open(t.Context(), hostPool(t, url), feed.Config{})
	refused("a host's feed", err)
	refused("a host's consumer", migrations.Consumer.Apply(t.Context(), hostPool(t, url), ""))

	f := feedkit.Open(t, dbtest.Open(t, url), feed.Config{}) // as the binary opens it
	published := feedtest.Record(t, f)
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	refused("a host's pgx transaction", pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error { return f.AppendPgx(t.Context(), tx, paid("é")) }))
	_, err = conn.Exec(t.Context(), `select outfeed.append('order', chr(233), 'paid')`)
	must(t, err)
	published.Expect("order é paid")
}

type hookedOrder struct {
	ID    int
	Total int                  `gorm:"check:total >= 0"`
	Hook  func(*gorm.DB) error `gorm:"-"`
}

func (o *hookedOrder) BeforeUpdate(tx *gorm.DB) error { return o.Hook(tx) }

func TestAppendInAHookNeedsATransaction(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		published := feedtest.Record(t, f)
		must(t, db.AutoMigrate(&hookedOrder{}))
		order := &hookedOrder{ID: 1}
		must(t, db.Create(order).Error)
		skipping := db.Session(&gorm.Session{SkipDefaultTransaction: true})
		for name, hook := range map[string]func(*gorm.DB) error{
			"plain":          func(tx *gorm.DB) error { return f.Append(tx, paid("1")) },
			"with a context": func(tx *gorm.DB) error { return f.Append(tx.WithContext(t.Context()), paid("1")) },
		} {
			order.Hook = hook
			err := skipping.Model(order).Update("total", -1).Error
			if err == nil || !strings.Contains(err.Error(), "SkipDefaultTransaction") {
				t.Errorf("%s: %v", name, err)
			}
			published.Expect()
			must(t, errors.Join(
				skipping.Transaction(func(tx *gorm.DB) error { return tx.Model(order).Update("total", 1).Error }),
				db.Model(order).Update("total", 2).Error,
				f.Append(skipping, paid("2")),
			))
			published.Expect("order 1 paid", "order 1 paid", "order 2 paid")
		}
	})
}
