package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// grouped demands that a transaction's events follow each other under its first id, and that the
// transactional consumer commits them together.
func (h *history) grouped() error {
	for _, check := range []func(era) error{h.consecutive, h.labelled} {
		for i, era := range h.eras {
			if err := check(era); err != nil {
				return fmt.Errorf("in era %d, %w", i, err)
			}
		}
	}
	for _, s := range h.once {
		commits := map[int]int64{}
		for n, e := range s.seen {
			tx := h.writes[e.EntityID].tx
			if commit, begun := commits[tx]; begun && commit != s.commits[n] {
				return fmt.Errorf("%s committed a part of a transaction, without %v", s.reader, e)
			}
			commits[tx] = s.commits[n]
		}
	}
	return nil
}

func (h *history) consecutive(r era) error {
	begun, current := map[int]bool{}, 0
	for _, e := range r.numbered {
		if !e.appended() {
			continue
		}
		tx := h.writes[e.EntityID].tx
		if begun[tx] && tx != current {
			return fmt.Errorf("another transaction comes between %v and the start of its own", e)
		}
		begun[tx], current = true, tx
	}
	return nil
}

// labelled also covers the captured events, whose transaction only their label tells.
func (h *history) labelled(r era) error {
	labels, owners := map[int]int64{}, map[int64]int{}
	for n, e := range r.numbered {
		label := r.transactions[n]
		if label != e.ID && (n == 0 || label != r.transactions[n-1]) {
			return fmt.Errorf("%v has the transaction id %d, which neither begins with it nor is that of the event before", e, label)
		}
		if !e.appended() {
			continue
		}
		tx := h.writes[e.EntityID].tx
		if labels[tx] != 0 && labels[tx] != label || owners[label] != 0 && owners[label] != tx {
			return fmt.Errorf("%v has the transaction id %d, which is not that of its transaction alone", e, label)
		}
		labels[tx], owners[label] = label, tx
	}
	return nil
}

// The same writers and the same checker, with the pass of release 0.1, which numbers in the order of the appends.
func TestTheReleasedOrderIsNotGrouped(t *testing.T) {
	released, err := os.ReadFile(filepath.Join(testkit.Root(), "migrations/feed/postgres/0001_outbox.sql"))
	must(t, err)
	releasedPass := regexp.MustCompile(`(?s)function outfeed\.pass\(.*?end \$\$;`).Find(released)
	for name, pass := range map[string]string{"released": "create or replace " + string(releasedPass), "present": ""} {
		url := dbtest.PostgresURL(t)
		db := dbtest.Open(t, url)
		dbtest.Exec(t, db, businessTables()...)
		writers := newWriters(db, feedkit.Open(t, db, feed.Config{}).Append)
		dbtest.Psql(t, url, pass)
		must(t, writers.transact(func(tx *transaction) error {
			_, err := tx.append(plain, 1)
			must(t, err)
			writers.mark(plain)
			_, err = tx.append(plain, 1)
			return err
		}))
		dbtest.Exec(t, db, "select outfeed.pass(0, 0, null, false)")
		r := readEra(t, db, "outfeed.events order by id")
		must(t, db.Raw("select coalesce(transaction_id, id) from outfeed.events order by id").Scan(&r.transactions).Error)
		h := &history{writes: writers.writes, eras: []era{r}}
		must(t, h.ordered())
		if err := h.grouped(); (err != nil) != (pass != "") || err != nil && !strings.Contains(err.Error(), "comes between") {
			t.Errorf("with the %s pass, the checker says %v", name, err)
		}
	}
}
