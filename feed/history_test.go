package feed_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// surveyed appends more events than one search examines. Types a and b take turns, but the first event
// is of type c, and the first three are the only ones "placed".
func surveyed(t *testing.T, f *feed.Feed, db *gorm.DB) []feed.Event {
	long := strings.Repeat("é", 220)
	events := make([]feed.Event, store.SurveyRows+2000)
	for i := range events {
		e := feed.Event{ID: int64(i + 1), EntityType: []string{"a", "b"}[i%2], EntityID: fmt.Sprint(i % 1000), Type: "changed", TenantID: []string{"", "x", "y"}[i%3]}
		if i < 3 {
			e.Type, e.EntityID = "placed", long+e.EntityID
		}
		events[i] = e
	}
	events[0].EntityType = "c"
	must(t, f.Append(db, events...))
	_, err := f.Describe(t.Context())
	must(t, err)
	return events
}

func TestOperatorsReadsAgreeWithTheFilter(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Start(t, db)
		all := surveyed(t, f, db)
		filters := []feed.Filter{
			{}, {Types: []string{"c"}}, {Types: []string{"a", "c"}, Tenants: []string{""}}, {Tenants: []string{"x", ""}},
			{Entities: []string{"7", "8"}, Types: []string{"a"}}, {Entities: []string{all[1].EntityID}}, {Types: []string{"none"}},
			{EventTypes: []string{"placed"}}, {Tenants: []string{"", "y"}, EventTypes: []string{"placed"}},
		}
		matching := func(filter feed.Filter, after int64) []int64 {
			return feedkit.IDs(slices.DeleteFunc(slices.Clone(all[after:]), func(e feed.Event) bool { return !filter.Match(&e) }))
		}
		for i, filter := range filters {
			var got []feed.Event
			for q := (feed.HistoryQuery{Filter: filter, Limit: 1000}); ; {
				page, err := f.History(t.Context(), q)
				must(t, err)
				if got, q.Before = append(got, page.Events...), page.Next; page.Next == 0 {
					break
				}
			}
			slices.Reverse(got)
			expectIDs(t, got, matching(filter, 0)...)

			a, err := host.NewReporter(t.Context(), f, feed.Identity{Name: fmt.Sprint(i), Filter: filter})
			must(t, err)
			a.Report(host.Progress{Checkpoint: 3000, Subscribed: true})
		}
		if page, err := f.History(t.Context(), feed.HistoryQuery{Filter: filters[7]}); err != nil || len(page.Events) > 0 || page.Next != 2001 {
			t.Errorf("a search that no index covers went past its bound: %+v, %v", page, err)
		}

		_, err := host.NewReporter(t.Context(), f, feed.Identity{Name: "far"})
		must(t, err)
		var consumers []feed.Consumer
		testkit.Eventually(t, "the reports", func() bool {
			consumers, err = f.Consumers(t.Context())
			must(t, err)
			return len(consumers) == len(filters)+1 && consumers[len(filters)-1].Checkpoint == 3000
		})
		for i, filter := range filters {
			if lag := consumers[i].Lag; lag.Count != int64(len(matching(filter, 3000))) || lag.More {
				t.Errorf("%+v lags by %+v, want %d", filter, lag, len(matching(filter, 3000)))
			}
		}
		if lag := consumers[len(filters)].Lag; lag.Count != store.SurveyRows || !lag.More {
			t.Errorf("a count went past its bound: %+v", lag)
		}

		backdate(t, f, db, 11000)
		yesterday := time.Now().Add(-24 * time.Hour)
		page, err := f.History(t.Context(), feed.HistoryQuery{Until: yesterday, Limit: 2})
		must(t, err)
		expectIDs(t, page.Events, 11000, 10999)
		page, err = f.History(t.Context(), feed.HistoryQuery{Since: yesterday, Before: 11003})
		must(t, err)
		if expectIDs(t, page.Events, 11002, 11001); page.Next != 0 {
			t.Errorf("the last page leads to %d", page.Next)
		}

		rates, err := f.Rates(t.Context(), feed.Filter{}, 72*time.Hour)
		must(t, err)
		for _, name := range []string{"a", "b"} {
			if n := sum(rates.Events[name]); n < 5500 || n > 6500 || !rates.Estimated {
				t.Errorf("estimated %d events of type %s, of 6000", n, name)
			}
		}
		for i, filter := range filters[1:7] {
			rates, err := f.Rates(t.Context(), filter, 72*time.Hour)
			must(t, err)
			got, want := sum(slices.Concat(slices.Collect(maps.Values(rates.Events))...)), len(matching(filter, 0))
			if !rates.Estimated && got != int64(want) || got < int64(want*9/10) || got > int64(want*11/10) {
				t.Errorf("filter %d has %d events, and counted %d (estimated: %t)", i+1, want, got, rates.Estimated)
			}
		}
	})
}

func sum(counts []int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

func TestFewEventsAreCountedExactlyAndAgedByTheOldest(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Start(t, db)
		must(t, f.Append(db, append(feedkit.Events("a", 7), feedkit.Events("b", 2)...)...))
		backdate(t, f, db, 9)
		rates, err := f.Rates(t.Context(), feed.Filter{Types: []string{"a"}}, 72*time.Hour)
		if err != nil || sum(rates.Events["a"]) != 7 || len(rates.Events) != 1 || rates.Estimated {
			t.Errorf("got %+v, %v", rates, err)
		}
		a, err := host.NewReporter(t.Context(), f, feed.Identity{Name: "slow"})
		must(t, err)
		a.Report(host.Progress{Checkpoint: 4, Subscribed: true})
		testkit.Eventually(t, "a consumer that is behind", func() bool {
			all, err := f.Consumers(t.Context())
			must(t, err)
			return len(all) == 1 && all[0].State == feed.ConsumerBehind && all[0].Lag.Count == 5 && all[0].Lag.Age.Round(time.Hour) == 48*time.Hour
		})
	})
}

func TestUntilKeepsAnEventThatCommittedLate(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Start(t, db)
	must(t, db.Transaction(func(slow *gorm.DB) error {
		must(t, f.Append(slow, feedkit.Events("slow", 1)...))
		must(t, f.Append(db, feedkit.Events("quick", 3)...))
		_, err := f.Describe(t.Context())
		return err
	}))
	all, _ := replay(t, f, feed.Subscription{})
	page, err := f.History(t.Context(), feed.HistoryQuery{Until: all[3].Time})
	must(t, err)
	expectIDs(t, page.Events, all[3].ID)
}

func TestReportsAreBounded(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	first := feedkit.Open(t, db, feed.Config{})
	for i := range 500 {
		_, err := host.NewReporter(t.Context(), first, feed.Identity{Owner: "busy", Name: fmt.Sprint(i)})
		must(t, err)
	}
	// The first replica has no room for more of this token's streams, so only another shows the limit on names.
	f := feedkit.Open(t, db, feed.Config{})
	feedkit.Run(t, first)
	testkit.Eventually(t, "the stored reports", func() bool {
		all, err := f.Consumers(t.Context())
		return err == nil && len(all) == 500
	})
	newReporter := func(who feed.Identity) error { _, err := host.NewReporter(t.Context(), f, who); return err }
	must(t, newReporter(feed.Identity{Owner: "busy", Name: "7"}))
	must(t, newReporter(feed.Identity{Owner: "other", Name: "one more"}))
	for _, c := range []struct {
		who  feed.Identity
		want error
	}{
		{feed.Identity{Owner: "busy", Name: "one more"}, feed.ErrLimit},
		{feed.Identity{Name: "wide", Filter: feed.Filter{Entities: []string{strings.Repeat("x", 20000)}}}, feed.ErrLimit},
		{feed.Identity{}, feed.ErrInvalidRequest},
		{feed.Identity{Name: "a\x00"}, feed.ErrInvalidRequest},
		{feed.Identity{Name: strings.Repeat("x", 256)}, feed.ErrInvalidRequest},
	} {
		if err := newReporter(c.who); !errors.Is(err, c.want) {
			t.Errorf("%.20q: got %v, want %v", c.who.Name, err, c.want)
		}
	}
}
