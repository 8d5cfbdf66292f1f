package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
)

// The entity types.
const (
	plain   = "op"      // read by bare id, through subscribeEvents and Server-Sent Events
	paid    = "payment" // applied once
	pruned  = "noise"   // expires within seconds
	tracked = "account" // captured by triggers, compacted and mirrored
)

const writerCount = 12

func businessTables() []string {
	scripts := []string{"create table ledger (token text primary key)", "create table accounts " + accountColumns}
	for _, m := range migrations {
		scripts = append(scripts, m.create())
	}
	return scripts
}

// writers run business transactions, and record each append.
type writers struct {
	db      *gorm.DB
	publish func(tx *gorm.DB, events ...feed.Event) error
	began   time.Time

	gate    sync.RWMutex // shared during a transaction; taken to pause them all
	era     int          // guarded by gate
	commits [writerCount]atomic.Int64
	events  atomic.Int64

	mu     sync.Mutex
	txs    int
	writes map[string]*write
	waits  []probe
}

func newWriters(db *gorm.DB, publish func(*gorm.DB, ...feed.Event) error) *writers {
	return &writers{db: db, publish: publish, began: time.Now(), writes: map[string]*write{}}
}

// start returns a function that stops the writers between transactions.
func (w *writers) start(seed uint64, pause time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	for n := range writerCount {
		random := rand.New(rand.NewPCG(seed, uint64(n)))
		group.Go(func() {
			for ctx.Err() == nil {
				if w.transact(func(t *transaction) error { return t.business(random, n) }) == nil {
					w.commits[n].Add(1)
				}
				time.Sleep(time.Duration(random.ExpFloat64() * float64(pause)))
			}
		})
	}
	return func() { cancel(); group.Wait() }
}

type transaction struct {
	*writers
	tx   *gorm.DB
	id   int
	made []*write
}

var errUndo = errors.New("undo")

func (w *writers) transact(work func(*transaction) error) error {
	w.gate.RLock()
	defer w.gate.RUnlock()
	w.mu.Lock()
	w.txs++
	t := &transaction{writers: w, id: w.txs}
	w.mu.Unlock()
	err := w.db.Transaction(func(tx *gorm.DB) error {
		t.tx = tx
		return t.undoIf(work(t), 0)
	})
	if err == nil {
		for _, made := range t.made {
			if made.acknowledged = time.Since(w.began); !made.rolledBack {
				w.events.Add(1)
			}
		}
	}
	// The writers share no row, so a lock that one waited for was the feed's.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "55P03" {
		w.mu.Lock()
		w.waits = append(w.waits, probe{what: "a writer's lock: " + refusal.Where})
		w.mu.Unlock()
	}
	return err
}

// undoIf marks the appends from the first on as rolled back, if err is not nil.
func (t *transaction) undoIf(err error, first int) error {
	for _, made := range t.made[first:] {
		made.rolledBack = made.rolledBack || err != nil
	}
	return err
}

// append writes n rows of the ledger and an event for each. It returns the last token.
func (t *transaction) append(entityType string, n int) (string, error) {
	events, tokens := make([]feed.Event, n), make([]string, n)
	t.mu.Lock()
	for i := range events {
		made := &write{tx: t.id, place: len(t.made) + 1, era: t.era, appended: time.Since(t.began)}
		tokens[i] = fmt.Sprintf("%d.%d", made.tx, made.place)
		t.writes[tokens[i]], t.made = made, append(t.made, made)
		events[i] = feed.Event{EntityType: entityType, EntityID: tokens[i], Type: "done"}
	}
	t.mu.Unlock()
	if err := t.tx.Exec("insert into ledger select string_to_table(?, ' ')", strings.Join(tokens, " ")).Error; err != nil {
		return "", err
	}
	return tokens[n-1], t.publish(t.tx, events...)
}

func (t *transaction) business(random *rand.Rand, writer int) error {
	if _, err := t.append(plain, 1+random.IntN(32)); err != nil {
		return err
	}
	if random.IntN(4) == 0 {
		first, undo := len(t.made), random.IntN(2) == 0
		err := t.tx.Transaction(func(*gorm.DB) error { // a savepoint
			_, err := t.append(plain, 2)
			if err == nil && undo {
				err = errUndo
			}
			return t.undoIf(err, first)
		})
		if err != nil && !errors.Is(err, errUndo) {
			return err
		}
	}
	if _, err := t.append([]string{paid, pruned}[random.IntN(2)], 2); err != nil {
		return err
	}
	for _, table := range []string{"accounts", migrations[random.IntN(len(migrations))].table} {
		if err := t.changeRow(random, table, writer+writerCount*random.IntN(30)); err != nil {
			return err
		}
	}
	time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond) // lets others overtake it
	if random.IntN(10) == 0 {
		return errUndo
	}
	return nil
}

func (t *transaction) changeRow(random *rand.Rand, table string, id int) error {
	change := t.tx.Exec(`insert into `+table+` as t (id, org, balance) values (?, ?, 1)
		on conflict (id) do update set org = excluded.org, balance = t.balance + 1`, id, []string{"a", "a", "a", "b"}[random.IntN(4)])
	if random.IntN(5) == 0 && change.Error == nil {
		change = t.tx.Exec("delete from "+table+" where id = ?", id)
	}
	return change.Error
}

// holdOpen appends in a transaction and keeps that open while during runs.
func (w *writers) holdOpen(during func()) error {
	return w.transact(func(t *transaction) error {
		_, err := t.append(plain, 1)
		if err == nil {
			during()
		}
		return err
	})
}

// mark commits one event of a type, however many tries that takes, and returns its token.
func (w *writers) mark(entityType string) (token string) {
	within(func() bool {
		return w.transact(func(t *transaction) (err error) { token, err = t.append(entityType, 1); return err }) == nil
	})
	return token
}

// allCommit reports whether every writer goes on committing.
func (w *writers) allCommit() bool {
	var before [writerCount]int64
	for n := range before {
		before[n] = w.commits[n].Load()
	}
	return within(func() bool {
		for n := range before {
			if w.commits[n].Load() < before[n]+2 {
				return false
			}
		}
		return true
	})
}
