package api_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// rowsRig is a running feed and a client of it.
type rowsRig struct {
	t      *testing.T
	db     *gorm.DB
	feed   *feed.Feed
	client pb.FeedServiceClient
}

func newRowsRig(t *testing.T, db *gorm.DB, opts ...api.Option) *rowsRig {
	f := feedkit.Start(t, db)
	return &rowsRig{t: t, db: db, feed: f, client: pb.NewFeedServiceClient(feedkit.Serve(t, f, opts...))}
}

func (r *rowsRig) exec(statements ...string) {
	r.t.Helper()
	dbtest.Exec(r.t, r.db, statements...)
}

// track publishes a table under its own name.
func (r *rowsRig) track(name string, columns ...string) {
	r.t.Helper()
	feedkit.Must(r.t, r.feed.Track(r.t.Context(), name, feed.Table{Type: name, Columns: columns}))
}

// heldCopy applies the responses of SubscribeRows as the contract says, and fails on one that breaks it.
type heldCopy struct {
	t       *testing.T
	request *pb.SubscribeRowsRequest
	stream  grpc.ServerStreamingClient[pb.SubscribeRowsResponse]
	stop    context.CancelFunc

	// rows holds each type's lines by their first field, without it.
	rows       map[string]map[string]string
	tables     map[string]*pb.Table
	fills      map[string]*pb.FillProgress
	unreadable map[string]string
	cursor     string
	// announced and sent count the announcements and the rows of each type.
	announced, sent map[string]int
}

func (r *rowsRig) copy(request *pb.SubscribeRowsRequest) *heldCopy {
	if request.Format == nil {
		request.Format = &pb.RowFormat{Database: r.db.Name()}
	}
	if request.HeartbeatMillis == 0 {
		request.HeartbeatMillis = 100
	}
	c := &heldCopy{
		t: r.t, request: request, cursor: request.Cursor, rows: map[string]map[string]string{}, tables: map[string]*pb.Table{},
		fills: map[string]*pb.FillProgress{}, unreadable: map[string]string{}, announced: map[string]int{}, sent: map[string]int{},
	}
	c.resume(r.t.Context(), r.client)
	return c
}

// resume ends the stream, if any, and opens another with what is held.
func (c *heldCopy) resume(ctx context.Context, client pb.FeedServiceClient) {
	if c.stop != nil {
		c.stop()
	}
	c.request.Cursor = c.cursor
	c.request.Held = nil
	for name, table := range c.tables {
		c.request.Held = append(c.request.Held, &pb.HeldTable{EntityType: name, Generation: table.Generation, Fill: c.fills[name]})
	}
	ctx, c.stop = context.WithTimeout(ctx, 2*time.Minute)
	c.t.Cleanup(c.stop)
	var err error
	c.stream, err = client.SubscribeRows(ctx, c.request, grpc.MaxCallRecvMsgSize(80<<20))
	feedkit.Must(c.t, err)
}

func (c *heldCopy) next() *pb.SubscribeRowsResponse {
	c.t.Helper()
	response, err := c.stream.Recv()
	feedkit.Must(c.t, err)
	for _, table := range response.Tables {
		name := table.EntityType
		c.tables[name] = table
		c.rows[name] = map[string]string{}
		c.announced[name]++
		delete(c.fills, name)
	}
	for _, name := range response.EndedTypes {
		delete(c.tables, name)
		delete(c.rows, name)
	}
	var types []string
	for _, rows := range response.Rows {
		if slices.Contains(types, rows.EntityType) {
			c.t.Fatalf("type %s is in a response twice", rows.EntityType)
		}
		types = append(types, rows.EntityType)
		c.apply(rows)
	}
	for name := range c.tables {
		if response.Cut != nil && !c.fills[name].GetDone() {
			c.t.Fatalf("a cut came before type %s was filled", name)
		}
	}
	c.cursor = response.Cursor
	return response
}

func (c *heldCopy) apply(rows *pb.Rows) {
	c.t.Helper()
	name := rows.EntityType
	for _, id := range rows.GoneIds {
		delete(c.rows[name], id)
	}
	seen := map[string]bool{}
	for line := range strings.Lines(string(rows.Lines)) {
		id, fields, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if seen[id] || strings.Count(line, "\t") != len(c.tables[name].Columns) {
			c.t.Fatalf("line %.100q is in a response twice, or lacks the columns %v", line, c.tables[name].Columns)
		}
		seen[id] = true
		c.rows[name][id] = fields
		c.sent[name]++
	}
	for _, row := range rows.Unreadable {
		c.unreadable[row.EntityId] = row.Reason
	}
	if rows.Fill != nil {
		c.fills[name] = rows.Fill
	}
}

// catchUp reads up to the first cut of an instant after the call.
func (c *heldCopy) catchUp() {
	c.t.Helper()
	began := time.Now()
	for cut := c.next().Cut; cut == nil || cut.AsTime().Before(began); {
		cut = c.next().Cut
	}
}

// reach reads up to the first cut at which a type has these rows.
func (c *heldCopy) reach(name string, want map[string]string) {
	c.t.Helper()
	for began := time.Now(); c.next().Cut == nil || !maps.Equal(c.rows[name], want); {
		if time.Since(began) > 30*time.Second {
			c.t.Fatalf("type %s has %.200q, not %.200q", name, c.rows[name], want)
		}
	}
}

// own spells a number and a text as the database's own text.
func own(db *gorm.DB, number, text string) string {
	if db.Name() == "sqlite" {
		return "i" + number + "\tt" + text
	}
	return number + "\t" + text
}

func TestRowsAreFilledAndFollowed(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		r := newRowsRig(t, db)
		r.exec(`create table a (id integer primary key, name text, secret text)`, `insert into a values (1, 'one', 's'), (2, 'two', 's')`,
			`create table b (id integer primary key, name text)`)
		r.track("a", "id", "name")
		c := r.copy(&pb.SubscribeRowsRequest{})
		if first := c.next(); first.Cut != nil || len(first.Rows) > 0 || first.Cursor == "" {
			t.Fatalf("the first response is %v", first)
		}
		c.reach("a", map[string]string{"1": own(db, "1", "one"), "2": own(db, "2", "two")})

		r.exec(`update a set name = 'uno' where id = 1`, `delete from a where id = 2`, `insert into a values (3, 'three', 's')`)
		c.reach("a", map[string]string{"1": own(db, "1", "uno"), "3": own(db, "3", "three")})

		r.exec(`insert into b values (7, 'seven')`)
		r.track("b", "id", "name")
		c.reach("b", map[string]string{"7": own(db, "7", "seven")})

		c.stop()
		r.exec(`delete from a where id = 1`)
		feedkit.Must(t, r.feed.Untrack(t.Context(), "b"))
		c.resume(t.Context(), r.client)
		c.reach("a", map[string]string{"3": own(db, "3", "three")})
		if c.announced["a"] != 1 || c.tables["b"] != nil {
			t.Fatalf("the announcements are %v, and the tables %v", c.announced, c.tables)
		}

		described, err := r.client.Describe(t.Context(), &pb.DescribeRequest{EntityTypes: []string{"a"}})
		feedkit.Must(t, err)
		read, err := r.client.ReadRows(t.Context(), &pb.ReadRowsRequest{EntityType: "a", Format: c.request.Format, EntityIds: []string{"1", "3", "x", "3"}})
		feedkit.Must(t, err)
		generation := c.tables["a"].Generation
		if described.Types[0].Tracking.Table.Generation != generation || read.Table.Generation != generation {
			t.Errorf("the generation is %s, but %v in Describe and %v in ReadRows", generation, described.Types[0], read.Table)
		}
		if string(read.Rows.Lines) != "3\t"+own(db, "3", "three")+"\n" || !slices.Equal(read.Rows.GoneIds, []string{"1"}) || read.Answered != 4 {
			t.Errorf("ReadRows gives %v", read)
		}
	})
}
