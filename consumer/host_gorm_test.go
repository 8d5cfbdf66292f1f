package consumer_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/schema"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// statementLog is a host's logger that keeps its statements.
type statementLog struct {
	logger.Interface
	mu  sync.Mutex
	all []string
}

func (l *statementLog) Trace(_ context.Context, _ time.Time, statement func() (string, int64), _ error) {
	text, _ := statement()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, text)
}

// meddlingHost shares db's pool, with settings that would break or show any model that went through it.
func meddlingHost(t *testing.T, db *gorm.DB, log *statementLog) *gorm.DB {
	host := db.Session(&gorm.Session{PrepareStmt: true, Logger: log, QueryFields: true})
	host.NamingStrategy = schema.NamingStrategy{TablePrefix: "app_", NoLowerCase: true}
	refuse := func(tx *gorm.DB) { _ = tx.AddError(errors.New("the host's callback ran")) }
	must(t, errors.Join(
		host.Callback().Create().Before("*").Register("refuse", refuse),
		host.Callback().Query().Before("*").Register("refuse", refuse),
		host.Callback().Update().Before("*").Register("refuse", refuse),
		host.Callback().Delete().Before("*").Register("refuse", refuse),
	))
	return host
}

func TestTheHostsGORMDoesNotReachTheBookkeeping(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p, log := newProducer(t, sqlite(t)), &statementLog{Interface: logger.Discard}
		host := meddlingHost(t, db, log)
		l := newLedger(t, host)
		keepBooks(t, p, l)

		statements := log.all
		if prepared, ok := host.Statement.ConnPool.(*gorm.PreparedStmtDB); ok {
			statements = append(statements, prepared.Stmts.Keys()...)
		} else {
			t.Errorf("the host's pool is a %T", host.Statement.ConnPool)
		}
		for _, statement := range statements {
			if !strings.Contains(statement, "applied") {
				t.Errorf("the host logged or prepared %s", statement)
			}
		}
	})
}

// keepBooks takes a consumer through a claim, checkpoints, a dead letter and its retry.
func keepBooks(t *testing.T, p *producer, l *ledger) {
	p.add("order", 3)
	var mended atomic.Bool
	r := start(t, p.conn, consumer.Config{DeadLetterAfter: 1}, l.sink(func(_ *gorm.DB, e consumer.Event) error {
		if e.ID == 2 && !mended.Load() {
			return errors.New("poison")
		}
		return nil
	}))
	r.reach(3)
	if letters := l.letters(); len(letters) != 1 || letters[0].Event.ID != 2 {
		t.Fatalf("dead letters %+v", letters)
	}
	mended.Store(true)
	must(t, l.store.Retry(t.Context(), "c", 2))
	testkit.Eventually(t, "the retry", func() bool { return len(l.letters()) == 0 })
	r.stop()
	l.expect(1, 2, 3)
}

func TestBookkeepingThroughPgBouncer(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PgBouncer(t, dbtest.PostgresURL(t)))
	keepBooks(t, newProducer(t, sqlite(t)), newLedger(t, db))
}
