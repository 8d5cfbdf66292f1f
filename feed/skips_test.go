package feed_test

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func afterID(id int64) feed.Subscription { return feed.Subscription{Start: feed.Start{After: id}} }

// expectRewound checks that a subscription is refused, and told the last id that was kept.
func expectRewound(t *testing.T, f *feed.Feed, s feed.Subscription, kept int64) {
	t.Helper()
	got, _, err := feedkit.Replay(t.Context(), f, s)
	if !errors.Is(err, feed.ErrRewound) || !strings.HasSuffix(err.Error(), fmt.Sprint("up to id ", kept)) {
		t.Errorf("from %+v %v: %d events, then %v", s.Start, s.TypeStarts, len(got), err)
	}
}

// expectAfter checks how many events follow an id, and returns the last one's.
func expectAfter(t *testing.T, f *feed.Feed, id int64, want int) int64 {
	t.Helper()
	got, _ := replay(t, f, afterID(id))
	if len(got) != want || got[want-1].ID-got[0].ID != int64(want-1) {
		t.Fatalf("after id %d came %v, want %d consecutive ids", id, feedkit.IDs(got), want)
	}
	return got[want-1].ID
}

// savepoint backs a database up with its own tools. restore puts the backup in its place.
func savepoint(t *testing.T, url string) (restore func()) {
	if dburl.IsPostgres(url) {
		dump := dbtest.Tool(t, "pg_dump", "--clean", url)
		return func() { dbtest.Psql(t, url, dump) }
	}
	path := dbtest.SQLitePath(t)
	sqlite := func(command string) {
		out, err := exec.Command(testkit.Program(t, "sqlite3"), "-bail", url, ".timeout 10000", command+" "+path).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", command, err, out)
		}
	}
	sqlite(".backup")
	return func() { sqlite(".restore") }
}

// No pass runs between a restore and the writes after it, which take the head past its old value.
func TestRestoreReusesNoID(t *testing.T) {
	for _, server := range []string{"running", "restarted"} {
		t.Run(server, func(t *testing.T) {
			dbtest.EachURL(t, func(t *testing.T, url string) {
				db := dbtest.Open(t, url)
				f := feedkit.Open(t, db, feed.Config{})
				must(t, f.Append(db, feedkit.Events("order", 10)...))
				_, atBackup := replay(t, f, feed.Subscription{})
				restore := savepoint(t, url)
				must(t, f.Append(db, feedkit.Events("order", 50)...))

				lost := []int64{11, expectAfter(t, f, 10, 50)}
				for range 2 { // the same backup twice
					_, cursor := replay(t, f, feed.Subscription{})
					restore()
					must(t, f.Append(db, feedkit.Events("order", 60)...))
					if server == "restarted" {
						f = feedkit.Open(t, db, feed.Config{})
					}
					for _, id := range lost {
						expectRewound(t, f, afterID(id), 10)
						expectRewound(t, f, feed.Subscription{TypeStarts: map[string]feed.Start{"order": {After: 5}, "other": {After: id}}}, 10)
					}
					expectRewound(t, f, feed.Subscription{Start: feed.Start{Cursor: cursor}}, 10)
					lost = append(lost, expectAfter(t, f, 10, 60))
					if got, err := resume(t, f, atBackup); err != nil || len(got) != 60 {
						t.Errorf("a cursor that the backup holds gave %d events, %v", len(got), err)
					}
				}
			})
		})
	}
}

func TestRewoundFileIsMendedOnce(t *testing.T) {
	url := dbtest.SQLitePath(t)
	db := dbtest.Open(t, url)
	f := feedkit.Open(t, db, feed.Config{})
	must(t, f.Append(db, feedkit.Events("order", 10)...))
	replay(t, f, feed.Subscription{})
	restore := savepoint(t, url)
	other := feedkit.Open(t, db, feed.Config{}) // an epoch that the backup lacks
	must(t, f.Append(db, feedkit.Events("order", 5)...))
	replay(t, f, feed.Subscription{})
	replay(t, other, feed.Subscription{})

	restore()
	must(t, f.Append(db, feedkit.Events("order", 7)...))
	last := expectAfter(t, f, 10, 7)
	for _, later := range []*feed.Feed{other, feedkit.Open(t, db, feed.Config{})} {
		if got := expectAfter(t, later, 10, 7); got != last {
			t.Errorf("another process moved event %d to %d", last, got)
		}
		expectRewound(t, later, afterID(15), 10)
	}
}

func TestReplayStopsAtARewoundFile(t *testing.T) {
	url := dbtest.SQLitePath(t)
	db := dbtest.Open(t, url)
	f := feedkit.Open(t, db, feed.Config{})
	restore := savepoint(t, url)
	must(t, f.Append(db, feedkit.Events("lost", 5)...))
	read := 0
	err := f.Subscribe(t.Context(), feed.Subscription{UntilHead: true}, func(b feed.Batch) error {
		read += len(b.Events)
		if b.Position == 0 {
			restore()
			must(t, f.Append(db, feedkit.Events("new", 9)...))
		}
		return nil
	})
	if read > 0 || !errors.Is(err, feed.ErrUnavailable) {
		t.Errorf("read %d events under ids of the lost history, then %v", read, err)
	}
}

func TestOpeningAFileSkipsNothing(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	for n := range int64(3) {
		f := feedkit.Open(t, db, feed.Config{})
		must(t, f.Append(db, paid("1")))
		got, _ := replay(t, f, feed.Subscription{})
		expectIDs(t, got, feedkit.Range(1, n+1)...)
	}
}

// A cold copy that is put back looks like a clean restart.
func TestCleanRestartSkips(t *testing.T) {
	server := dbtest.StartServer(t)
	db := dbtest.Open(t, server.URL)
	f := feedkit.Open(t, db, feed.Config{})
	must(t, f.Append(db, paid("before")))
	_, cursor := replay(t, f, feed.Subscription{})
	age := time.Now()
	server.Restart()
	micros := time.Since(age).Microseconds()

	db = dbtest.Open(t, server.URL)
	f = feedkit.Open(t, db, feed.Config{})
	must(t, f.Append(db, paid("after")))
	got, err := resume(t, f, cursor)
	must(t, err)
	if len(got) != 1 || got[0].ID < micros {
		t.Errorf("%d µs into the feed's life came %v", micros, feedkit.IDs(got))
	}
}

// The machine's clock goes back with it, so only the replica knows how far the ids had come.
func TestRevertedMachineSkipsPastTheKnownHead(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{})
	must(t, f.Append(db, feedkit.Events("order", 60)...))
	replay(t, f, feed.Subscription{})
	dbtest.Exec(t, db, "delete from outfeed.events where id > 10", "update outfeed.epochs set time = now() + interval '1 day'")
	must(t, f.Append(db, feedkit.Events("order", 60)...))
	expectRewound(t, f, afterID(60), 10)
	expectAfter(t, f, 10, 60)
}

func TestWildClockLeavesIDsWithinAJSONNumber(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		replay(t, f, feed.Subscription{})
		table := map[string]string{"postgres": "outfeed.epochs", "sqlite": "outfeed_epochs"}[db.Name()]
		dbtest.Exec(t, db, "update "+table+" set time = '1000-01-01 00:00:00'")
		must(t, f.NewEpoch(t.Context()))
		if skip := feedkit.LastSkip(t, f); skip.Next > 1<<52 {
			t.Errorf("ids go on at %d", skip.Next)
		}
	})
}

func TestNoPositionLiesInASkip(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		must(t, f.Append(db, feedkit.Events("order", 3)...))
		early := feedkit.SkipYear(t, f, db)
		skip := feedkit.SkipYear(t, f, db)
		d, err := f.Describe(t.Context())
		must(t, err)
		if d.Head != 3 || len(d.Skips) != 1 || skip.After != 3 || skip.Next < 2*feedkit.Year {
			t.Fatalf("the head is %d and the skips are %v", d.Head, d.Skips)
		}
		expectRewound(t, f, afterID(4), 3)
		expectRewound(t, f, afterID(early.Next-1), 3)
		if _, _, err := feedkit.Replay(t.Context(), f, afterID(skip.Next)); !errors.Is(err, feed.ErrBeyondHead) {
			t.Errorf("from an id that is still to come: %v", err)
		}

		// positions returns what a subscription is told, without repeats.
		positions := func(s feed.Subscription) (all []int64) {
			s.UntilHead, s.MaxBatchEvents = true, 1
			must(t, f.Subscribe(t.Context(), s, func(b feed.Batch) error {
				all = append(all, b.Position)
				return nil
			}))
			return slices.Compact(all)
		}
		expect := func(s feed.Subscription, want ...int64) {
			t.Helper()
			if got := positions(s); !slices.Equal(got, want) {
				t.Errorf("%+v: positions %v, want %v", s, got, want)
			}
		}
		expect(afterID(skip.Next-1), 3)
		expect(feed.Subscription{Start: feed.Start{Now: true}}, 3)

		time.Sleep(2 * time.Millisecond) // SQLite dates events to the millisecond
		must(t, f.Append(db, feedkit.Events("order", 2)...))
		next, _ := replay(t, f, afterID(3))
		expect(feed.Subscription{}, 0, 1, 2, 3, skip.Next, skip.Next+1)
		expect(afterID(skip.Next-1), 3, skip.Next, skip.Next+1)
		expect(feed.Subscription{Until: skip.Next - 1}, 0, 1, 2, 3)
		expect(feed.Subscription{Since: next[0].Time}, 3, skip.Next, skip.Next+1)
		expect(feed.Subscription{TypeStarts: map[string]feed.Start{"order": {After: skip.Next - 1}}}, 0, skip.Next, skip.Next+1)
	})
}

func TestFollowerCrossesASkipInMemory(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{ReplayConnections: 1})
		must(t, f.Append(db, paid("before")))
		skip := feedkit.SkipYear(t, f, db)
		feedkit.Run(t, f)
		w := follow(t, f, feed.Subscription{Start: feed.Start{Now: true}})
		defer feed.HoldReads(f)()
		must(t, f.Append(db, paid("1"), paid("2")))
		expectIDs(t, w.through(skip.Next+1), skip.Next, skip.Next+1)
	})
}

func TestBackfillNumbersFromTheEpochsFirstID(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		dbtest.Exec(t, db, "create table users (id integer primary key)", "insert into users values (1), (2)")
		f := feedkit.Open(t, db, feed.Config{})
		must(t, f.Track(t.Context(), "users", feed.Table{Type: "user", Columns: []string{"id"}, NoBackfill: true}))
		backfill := func(want int64) {
			t.Helper()
			skip := feedkit.SkipYear(t, f, db)
			must(t, f.Backfill(t.Context(), "user", nil))
			got, _ := replay(t, f, afterID(skip.After))
			expectIDs(t, got, feedkit.Range(skip.Next, skip.Next+want-1)...)
			d, err := f.Describe(t.Context())
			must(t, err)
			if finished := d.Tracked["user"].Backfill.FinishedAt; finished != d.Head {
				t.Errorf("the backfill finished at %d, and the head is %d", finished, d.Head)
			}
		}
		backfill(2)
		must(t, f.Append(db, events("user 3 created")...)) // has no row, and gets a tombstone
		backfill(3)
		dbtest.Exec(t, db, "delete from users")
		backfill(0)
	})
}

func TestRetentionCrossesASkip(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, policies)
		must(t, f.Append(db, events("user 1 created", "log 1 x")...))
		skip := feedkit.SkipYear(t, f, db)
		must(t, f.Append(db, events("user 1 updated", "log 2 x")...))
		backdate(t, f, db, math.MaxInt64)
		prune(t, f, 1, 0, 2)
		got, _ := replay(t, f, feed.Subscription{})
		expectIDs(t, got, skip.Next)
		if _, _, err := feedkit.Replay(t.Context(), f, afterID(skip.Next-1)); !errors.Is(err, feed.ErrExpired) {
			t.Errorf("from below the floor: %v", err)
		}
	})
}
