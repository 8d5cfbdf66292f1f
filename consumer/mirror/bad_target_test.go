package mirror_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestTablesInTheWayAreAllNamedAndLeftAlone(t *testing.T) {
	crossed(t, func(p *pair) {
		tables := []string{"fresh", "narrow", "peopled", "viewed"}
		for _, name := range tables {
			p.produce(`create table `+name+` (id bigint primary key, name text)`, `insert into `+name+` values (1, 'theirs')`)
		}
		p.trackAll(tables...)
		p.tamper(`create table narrow (id bigint primary key)`, `create view viewed as select 1 as id`,
			`create table peopled (id bigint primary key, name text)`, `insert into peopled values (1, 'mine')`)
		refusal := p.refusal(p.whole(), `lacks the published columns ["name"]`).Error()
		if !strings.Contains(refusal, `peopled" is in the way`) || !strings.Contains(refusal, `viewed" is not a table`) {
			p.Errorf("the refusal is %s", refusal)
		}
		p.gives(`select name from peopled`, "mine")
		if len(columnsOf(p, p.copy, "fresh")) > 0 || p.checkpoint().Valid {
			p.Error("a refused mirror has left a table or a checkpoint")
		}

		// An empty table that fits is filled, and stays the user's to alter.
		p.tamper(`drop table narrow`, `drop view viewed`, `delete from peopled`)
		r := p.startSink(p.whole())
		p.sameIn(`select name from peopled`)
		r.stop()
		p.produce(`alter table peopled add column size int`)
		p.trackAll("peopled")
		_ = p.refusal(p.whole(), `lacks the published columns ["size"]`)
	})
}

func TestAWholeMirrorRefusesTheProducersOwnDatabase(t *testing.T) {
	crossed(t, func(p *pair) {
		p.copy = p.source
		p.produce(createItems)
		p.trackAll("items")
		_ = p.refusal(p.whole(), "the one that the producer tracks")
	})
}

func TestTwoMirrorsCannotShareACreatedTable(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems)
		p.trackAll("items")
		p.startSink(p.whole())
		p.caughtUp()
		second := *p
		second.config.Name = "second"
		_ = second.refusal(p.whole(), `which the mirror "copy" fills`)
		_ = second.refusal(mirror.New(p.copy, p.conn, mirror.Config{Type: "items", Table: "items"}), `which the mirror "copy" fills`)
	})
}

func TestAColumnOfTheUsersIsNotOverwritten(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems, fill(1, 1))
		p.trackAll("items")
		r := p.startSink(p.whole())
		p.caughtUp()
		r.stop()
		p.both(`alter table items add column note text`)
		p.tamper(`update items set note = 'mine'`)
		p.trackAll("items")
		_ = p.refusal(p.whole(), `publishes a column "note"`)
		p.gives(`select note from items`, "mine")
	})
}

func TestTypesWhoseNamesCollideAreNamed(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(`create table "Items" (id int primary key)`, `create table items (id int primary key)`)
		for _, name := range []string{"Items", "items"} {
			must(p, p.feed.Track(p.Context(), name, feed.Table{Type: name, Columns: []string{"id"}}))
		}
		_ = p.refusal(p.whole(), "would share the table")
	}, "postgres-sqlite")
}

// scripted is a producer that sends one response with a table, and one with its row.
type scripted struct {
	pb.UnimplementedFeedServiceServer
	table *pb.Table
}

func (scripted) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	return &pb.DescribeResponse{FeedId: 1}, nil
}

func (s scripted) SubscribeRows(request *pb.SubscribeRowsRequest, stream grpc.ServerStreamingServer[pb.SubscribeRowsResponse]) error {
	if s.table == nil { // as the release answers
		return s.UnimplementedFeedServiceServer.SubscribeRows(request, stream)
	}
	rows := &pb.Rows{EntityType: s.table.GetEntityType(), Lines: []byte("1\t1\t\\N\n"), Fill: &pb.FillProgress{Done: true}}
	err := stream.Send(&pb.SubscribeRowsResponse{Tables: []*pb.Table{s.table}, Rows: []*pb.Rows{rows}, Cut: timestamppb.Now(), Cursor: "c"})
	<-stream.Context().Done()
	return err
}

func (p *pair) script(table *pb.Table) {
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	pb.RegisterFeedServiceServer(server, scripted{table: table})
	p.conn = feedkit.Dial(p, feedkit.Listen(p, server))
}

func (p *pair) shape(entityType, column, columnType string) *pb.Table {
	return &pb.Table{
		EntityType: entityType, Generation: "g", Database: p.copy.Name(), KeyColumns: []string{"id"},
		Columns: []*pb.Column{
			{Name: "id", Types: []*pb.ColumnType{{Schema: "pg_catalog", Name: "int8", Modifier: -1}}},
			{Name: column, Types: []*pb.ColumnType{{Schema: columnType, Name: columnType, Modifier: 7}}},
		},
	}
}

func TestNamesFromAProducerAreNeverSQL(t *testing.T) {
	crossed(t, func(p *pair) {
		p.tamper(`create table victim (id int)`, `insert into victim values (1)`)
		for i, hostile := range []string{`x" (a int); drop table victim; --`, `text); drop table victim; --`, `'; $1 ?1 \ outfeed.x %s`, `int not null`} {
			p.script(p.shape(hostile, hostile, hostile))
			p.config.Name = string(rune('a' + i))
			r := p.startSink(p.whole())
			testkit.Eventually(p, "a table named "+hostile, func() bool { return r.status().Copy.Rows == 1 })
			r.stop()
			if got := columnsOf(p, p.copy, hostile); !slices.Equal(got, []string{"id", hostile}) {
				p.Errorf("the table has the columns %q", got)
			}
		}
		p.gives(`select id from victim`, "1")
	})
}

func TestNamesThatTheDatabaseWouldMistakeAreRefused(t *testing.T) {
	crossed(t, func(p *pair) {
		type names struct{ table, column, want string }
		cases := []names{{"a\x00b", "c", "control character"}, {"t", "", "is empty"}, {"t", "id", `collides with "id"`}}
		if p.copy.Name() == "sqlite" {
			cases = append(cases, names{"Outfeed_dead_letters", "c", "reserved"}, names{"sqlite_master", "c", "reserved"}, names{"t", "ID", "collides"})
		} else {
			long := strings.Repeat("x", 64)
			cases = append(cases, names{long, "c", "63 bytes"}, names{"t", long, "63 bytes"}, names{"t", "ctid", "system column"})
		}
		for _, c := range cases {
			p.script(p.shape(c.table, c.column, "text"))
			_ = p.refusal(p.whole(), c.want)
		}
	})
}

func TestAProducerWithoutRowsIsRefusedByName(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.script(nil)
		_ = p.refusal(p.whole(), "needs SubscribeRows")
	}, "sqlite-sqlite")
}
