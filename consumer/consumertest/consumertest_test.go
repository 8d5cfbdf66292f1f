package consumertest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/consumertest"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errRefused = errors.New("refused")

func paid(id string) consumer.Event {
	return consumer.Event{EntityType: "order", EntityID: id, Type: "paid", ContentType: "application/json", Payload: []byte(`{"cents":` + id + `}`)}
}

func TestHandleStopsAtTheFirstError(t *testing.T) {
	var got []string
	err := consumertest.Handle(t, func(_ context.Context, e consumer.Event) error {
		got = append(got, fmt.Sprintf("%d %s", e.ID, e.State.JSON))
		if e.EntityID == "8" {
			return errRefused
		}
		return nil
	}, paid("7"), paid("8"), paid("9"))
	blamed, ok := errors.AsType[*consumer.EventError](err)
	if !ok || blamed.Event.ID != 2 || !errors.Is(err, errRefused) || !slices.Equal(got, []string{`1 {"cents":7}`, `2 {"cents":8}`}) {
		t.Errorf("handled %q, and returned %v", got, err)
	}
}

func TestRunFiltersResumesAndSetsAside(t *testing.T) {
	for _, shards := range []int{1, 3} {
		db := dbtest.Open(t, dbtest.SQLitePath(t))
		dbtest.Exec(t, db, "create table invoices (id text)")
		sink := gormsink.New(db, func(tx *gorm.DB, e consumer.Event) error {
			if e.EntityID == "3" {
				return errRefused
			}
			return tx.Exec("insert into invoices values (?)", e.EntityID).Error
		})
		f, cfg := consumertest.New(t), consumer.Config{EventTypes: []string{"paid"}, Shards: shards}
		if err := f.Run(cfg, sink); err != nil {
			t.Fatalf("with no events: %v", err)
		}
		f.Append(paid("1"), paid("2"), consumer.Event{EntityType: "order", EntityID: "5", Type: "placed"})
		if err := f.Run(cfg, sink); err != nil {
			t.Fatal(err)
		}
		f.Append(paid("3"), paid("4"))
		if err := f.Run(cfg, sink); !errors.Is(err, errRefused) {
			t.Fatalf("with a failing event: %v", err)
		}
		cfg.DeadLetterAfter = 2
		if err := f.Run(cfg, sink); err != nil {
			t.Fatalf("with dead letters: %v", err)
		}
		var got []string
		if err := db.Raw("select id from invoices order by id").Scan(&got).Error; err != nil || !slices.Equal(got, []string{"1", "2", "4"}) {
			t.Errorf("with %d shards the invoices are %q (%v)", shards, got, err)
		}
	}
}

func TestChangesArriveAndFilter(t *testing.T) {
	updated := func(column string) consumer.Event {
		return consumer.Event{EntityType: "order", EntityID: "1", Type: "updated", Changed: []string{column}, Previous: []byte(`{"` + column + `":1}`)}
	}
	f := consumertest.New(t)
	f.Append(updated("total"), updated("status"), paid("1"))
	var got []string
	sink := gormsink.New(dbtest.Open(t, dbtest.SQLitePath(t)), func(_ *gorm.DB, e consumer.Event) error {
		got = append(got, fmt.Sprintf("%d %s %s", e.ID, e.Changed, e.Previous))
		return nil
	})
	err := f.Run(consumer.Config{Changed: []string{"status"}}, sink)
	if err != nil || !slices.Equal(got, []string{`2 [status] {"status":1}`}) {
		t.Errorf("handled %q, and returned %v", got, err)
	}
}
