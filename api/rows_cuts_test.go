package api_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func fillWith(table string, n int, values string) string {
	return fmt.Sprintf("with recursive s (n) as (select 1 union all select n + 1 from s where n < %d) insert into %s select n, %s from s", n, table, values)
}

// total adds up a type's last column.
func (c *heldCopy) total(name string) (sum int) {
	for _, row := range c.rows[name] {
		n, err := strconv.Atoi(strings.TrimPrefix(row[strings.LastIndex(row, "\t")+1:], "i"))
		feedkit.Must(c.t, err)
		sum += n
	}
	return sum
}

func TestNoCutShowsHalfATransfer(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		r := newRowsRig(t, db)
		for _, name := range []string{"checking", "savings"} {
			r.exec("create table "+name+" (id integer primary key, cents integer)", fillWith(name, 20, "0"))
			r.track(name, "id", "cents")
		}
		ctx, stop := context.WithCancel(t.Context())
		var tellers sync.WaitGroup
		defer tellers.Wait()
		defer stop()
		for seed := range uint64(2) {
			random := rand.New(rand.NewPCG(seed, 0))
			tellers.Go(func() {
				for ctx.Err() == nil {
					err := db.Exec(fmt.Sprintf(`begin; update checking set cents = cents - 1 where id = %d; update savings set cents = cents + 1 where id = %d; commit`,
						1+random.IntN(20), 1+random.IntN(20))).Error
					if err != nil {
						t.Error(err)
						return
					}
					time.Sleep(time.Millisecond)
				}
			})
		}

		c := r.copy(&pb.SubscribeRowsRequest{})
		var last time.Time
		for cuts := 0; cuts < 30; {
			response := c.next()
			if response.Cut == nil || len(response.Rows) == 0 {
				continue
			}
			if c.total("checking")+c.total("savings") != 0 {
				t.Fatalf("at a cut, %d cents have left and %d have arrived", -c.total("checking"), c.total("savings"))
			}
			if since := response.Cut.AsTime().Sub(last); since < 30*time.Millisecond {
				t.Fatalf("a cut follows another after %v", since)
			}
			last = response.Cut.AsTime()
			cuts++
			if cuts%10 == 0 {
				c.resume(t.Context(), r.client)
				last = time.Time{}
			}
		}
	})
}

func TestTransactionBeyondOneCutEndsWithOne(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		const rows = 33000
		r := newRowsRig(t, db)
		r.exec(`create table big (id integer primary key, cents integer)`)
		r.track("big", "id", "cents")
		c := r.copy(&pb.SubscribeRowsRequest{})
		c.catchUp()
		r.exec(fillWith("big", rows, "1"))
		uncut := 0
		for response := c.next(); response.Cut == nil || c.sent["big"] == 0; response = c.next() {
			if len(response.Rows) > 0 {
				uncut++
				c.resume(t.Context(), r.client)
			}
		}
		if uncut == 0 || c.total("big") != rows || c.sent["big"] != rows {
			t.Fatalf("after %d responses without a cut, %d lines have given %d rows", uncut, c.sent["big"], c.total("big"))
		}
	})
}

func TestFillWaitsForNoBackfillAndIsNotRepeatedByOne(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		r := &rowsRig{t: t, db: db, feed: f, client: pb.NewFeedServiceClient(feedkit.Serve(t, f))}
		r.exec(`create table a (id integer primary key, cents integer)`, fillWith("a", 50, "1"), "analyze")
		r.track("a", "id", "cents")
		c := r.copy(&pb.SubscribeRowsRequest{})
		c.catchUp()
		feedkit.Must(t, f.Backfill(t.Context(), "a", nil))
		c.resume(t.Context(), r.client)
		c.catchUp()
		if c.sent["a"] != 50 || c.tables["a"].EstimatedRows != 50 {
			t.Fatalf("%d rows were sent of %v", c.sent["a"], c.tables["a"])
		}
	})
}

// No tombstone could follow these migrations, since the rows have no events.
func TestGapsAndNewColumnsBeginAnotherFill(t *testing.T) {
	t.Parallel()
	r := newRowsRig(t, dbtest.Open(t, dbtest.PostgresURL(t)))
	r.exec(`create table p (id int primary key, name varchar(3)) partition by list (id)`, `create table p1 partition of p for values in (1)`,
		`create table p2 partition of p for values in (2)`, `insert into p values (1, 'a'), (2, 'b')`, `create table q (id int primary key)`)
	feedkit.Must(t, r.feed.Track(t.Context(), "p", feed.Table{Type: "p", Columns: []string{"name"}, NoBackfill: true}))
	r.track("q", "id")
	c := r.copy(&pb.SubscribeRowsRequest{})
	c.catchUp()

	r.exec(`drop table p2; insert into q values (1)`)
	c.reach("q", map[string]string{"1": "1"})
	if len(c.rows["p"]) != 1 {
		t.Fatalf("at the cut that has the migration's insert, p has %v", c.rows["p"])
	}
	r.exec(`alter table p alter name type varchar(9); update p set name = 'longer'`)
	c.reach("p", map[string]string{"1": "longer\t1"})
	if typesText(c.tables["p"].Columns[0]) != "varchar(13)" || c.announced["q"] != 1 {
		t.Fatalf("the longer value came as %v, after the announcements %v", c.tables["p"], c.announced)
	}
	r.exec(`drop table p; insert into q values (2)`)
	c.reach("q", map[string]string{"1": "1", "2": "2"})
	if c.tables["p"] != nil {
		t.Fatal("a cut covers a table that was dropped")
	}
}

func TestRowsStayWithinTheCallersScope(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		var scope atomic.Pointer[api.Scope]
		scope.Store(&api.Scope{Types: []string{"a"}, Tenants: []string{"acme", "bolt"}})
		r := newRowsRig(t, db, api.WithRecheck(0), api.WithAuthorizer(func(context.Context, string) (api.Scope, error) { return *scope.Load(), nil }))
		for _, name := range []string{"a", "b"} {
			r.exec("create table "+name+" (id integer primary key, org text)", "insert into "+name+" values (1, 'acme'), (2, 'acme'), (3, 'other'), (4, 'other')")
			feedkit.Must(t, r.feed.Track(t.Context(), name, feed.Table{Type: name, Columns: []string{"id", "org"}, Tenant: "org"}))
		}
		c := r.copy(&pb.SubscribeRowsRequest{})
		c.reach("a", map[string]string{"1": own(db, "1", "acme"), "2": own(db, "2", "acme")})
		r.exec(`update a set org = case id when 1 then 'bolt' when 2 then 'other' when 3 then 'acme' else 'else' end`)
		c.reach("a", map[string]string{"1": own(db, "1", "bolt"), "3": own(db, "3", "acme")})
		if len(c.tables) != 1 || c.tables["a"].EstimatedRows != 0 {
			t.Errorf("the tables are %v", c.tables)
		}
		if rows := r.read(&pb.ReadRowsRequest{EntityType: "a", EntityIds: []string{"2", "9"}}).Rows; len(rows.Lines) > 0 || len(rows.GoneIds) != 2 {
			t.Errorf("another tenant's row and none read as %v", rows)
		}

		scope.Store(&api.Scope{Types: []string{"a"}, Tenants: []string{"acme"}})
		var err error
		for err == nil {
			_, err = c.stream.Recv()
		}
		if status.Code(err) != codes.Unavailable {
			t.Fatalf("with a narrower scope, the stream ends with %v", err)
		}
		c.resume(t.Context(), r.client)
		c.reach("a", map[string]string{"3": own(db, "3", "acme")})
	})
}
