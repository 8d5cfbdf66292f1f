package api_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"

	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func (r *rowsRig) read(request *pb.ReadRowsRequest) *pb.ReadRowsResponse {
	r.t.Helper()
	if request.Format == nil {
		request.Format = &pb.RowFormat{Database: r.db.Name()}
	}
	response, err := r.client.ReadRows(r.t.Context(), request, grpc.MaxCallRecvMsgSize(80<<20))
	feedkit.Must(r.t, err)
	return response
}

// valueCase is a column with one value. types is as typesText writes it, and the forms are as in a line.
type valueCase struct{ declared, value, types, own, json string }

func typesText(column *pb.Column) string {
	var names []string
	for _, t := range column.Types {
		name := strings.TrimPrefix(strings.TrimPrefix(t.Schema+"."+t.Name, "pg_catalog"), ".")
		if t.Modifier != -1 {
			name += fmt.Sprintf("(%d)", t.Modifier)
		}
		if t.Array {
			name += "[]"
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func (r *rowsRig) expectValues(cases []valueCase) {
	names, columns, values := []string{}, "id integer primary key", "1"
	for i, c := range cases {
		names = append(names, fmt.Sprint("c", i))
		columns += ", " + names[i] + " " + c.declared
		values += ", " + c.value
	}
	r.exec("create table v ("+columns+")", "insert into v values ("+values+")", "insert into v (id) values (2)")
	r.track("v", names...)
	for _, json := range []bool{false, true} {
		for _, ids := range [][]string{nil, {"1", "2"}} {
			format := &pb.RowFormat{Database: r.db.Name()}
			if json {
				format.JsonColumns = names
			}
			response := r.read(&pb.ReadRowsRequest{EntityType: "v", Format: format, EntityIds: ids})
			lines := strings.Split(string(response.Rows.Lines), "\n")
			fields, nulls := strings.Split(lines[0], "\t")[1:], strings.Split(lines[1], "\t")[1:]
			for i, c := range cases {
				want, column := c.own, response.Table.Columns[i]
				if json {
					want = c.json
				}
				if fields[i] != want || nulls[i] != `\N` || column.Json != json || typesText(column) != c.types {
					r.t.Errorf("%s %s is %q and %q of type %s, not %q of type %s", c.declared, c.value, fields[i], nulls[i], typesText(column), want, c.types)
				}
			}
			if last := response.Table.Columns[len(cases)]; last.Name != "id" || last.Json {
				r.t.Errorf("the unpublished key is %v", last)
			}
		}
	}
}

func TestPostgresRowsAreExact(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	for name, value := range map[string]string{
		"TimeZone": "Asia/Tokyo", "DateStyle": "German", "IntervalStyle": "postgres_verbose", "extra_float_digits": "-3", "bytea_output": "escape",
	} {
		url = dbtest.WithParam(t, url, name, value)
	}
	r := newRowsRig(t, dbtest.Open(t, url))
	r.exec(`create type mood as enum ('sad', 'ok')`, `create domain code as varchar(5)`, `create domain short_code as code`,
		`create domain pair as int[]`, `create domain doc as jsonb`, `create type spot as (x int, y text)`)
	r.expectValues([]valueCase{
		{"jsonb", `'null'`, "jsonb", `null`, `null`},
		{"jsonb[]", `'{{1},{"[2]"}}'`, "jsonb[]", `{{1},{[2]}}`, `"{{1},{[2]}}"`},
		{"doc[]", `'{"null"}'`, "public.doc[] jsonb[]", `{"null"}`, `"{\\"null\\"}"`},
		{"int[]", `'[0:1]={7,8}'`, "int4[]", `[0:1]={7,8}`, `"[0:1]={7,8}"`},
		{"varchar(3)[]", `'{a,NULL}'`, "varchar(7)[]", `{a,NULL}`, `["a",null]`},
		{"box[]", `'{(1,1),(0,0);(2,2),(1,1)}'`, "box[]", `{(1,1),(0,0);(2,2),(1,1)}`, `["(1,1),(0,0)","(2,2),(1,1)"]`},
		{"pair[]", `'{"{1,2}"}'`, "public.pair[]", `{"{1,2}"}`, `[[1,2]]`},
		{"pair", `'{1,2}'`, "public.pair int4[]", `{1,2}`, `[1,2]`},
		{"short_code", `'ab'`, "public.short_code public.code varchar(9)", `ab`, `"ab"`},
		{"mood", `'ok'`, "public.mood", `ok`, `"ok"`},
		{"spot", `'(,)'`, "public.spot", `(,)`, `{"x":null,"y":null}`},
		{"point", `'(1,2)'`, "point", `(1,2)`, `"(1,2)"`},
		{"char(3)", `'a'`, "bpchar(7)", `a  `, `"a  "`},
		{"text", `E'a\tb\n\\N'`, "text", `a\tb\n\\N`, `"a\\tb\\n\\\\N"`},
		{"float8", `0.1::float8 + 0.2`, "float8", `0.30000000000000004`, `0.30000000000000004`},
		{"timestamptz", `'2024-01-02 03:04:05.678Z'`, "timestamptz", `2024-01-02 03:04:05.678+00`, `"2024-01-02T03:04:05.678Z"`},
		{"interval", `'1 day 2 hours'`, "interval", `P1DT2H`, `"P1DT2H"`},
		{"bytea", `'\x00ff'`, "bytea", `\\x00ff`, `"\\\\x00ff"`},
	})
}

func TestSQLiteRowsAreExact(t *testing.T) {
	t.Parallel()
	newRowsRig(t, dbtest.Open(t, dbtest.SQLitePath(t))).expectValues([]valueCase{
		{"", `9007199254740993`, "", `i9007199254740993`, `9007199254740993`},
		{"", `'1'`, "", `t1`, `"1"`},
		{"", `''`, "", `t`, `""`},
		{"REAL", `0.1 + 0.2`, "REAL", `r0.30000000000000004`, `0.30000000000000004`},
		{"REAL", `9e999`, "REAL", `rInf`, `"Infinity"`},
		{"REAL", `-9e999`, "REAL", `r-Inf`, `"-Infinity"`},
		{"BLOB", `x'00ff'`, "BLOB", `b00ff`, `"\\\\x00ff"`},
		{"TEXT", `'a' || char(9, 0, 10) || '\'`, "TEXT", `ta\t` + "\x00" + `\n\\`, `"a\\t\\u0000\\n\\\\"`},
		{"TEXT", `cast(x'61ff' as text)`, "TEXT", "ta\xff", "\"a\uFFFD\""},
		{"datetime", `'2024-01-02 03:04:05+01:00'`, "datetime", `t2024-01-02 03:04:05+01:00`, `"2024-01-02T02:04:05Z"`},
		{"boolean", `1`, "boolean", `i1`, `true`},
		{"json", `'null'`, "json", `tnull`, `null`},
	})
}

func TestRowsAreFoundByAnySpellingOfTheirKey(t *testing.T) {
	t.Parallel()
	r := newRowsRig(t, dbtest.Open(t, dbtest.PostgresURL(t)))
	r.exec(`create table n (id numeric primary key)`, `insert into n values (1.00), (2)`, `create table s (id smallint primary key)`)
	r.track("n", "id")
	r.track("s", "id")
	rows := r.read(&pb.ReadRowsRequest{EntityType: "n", EntityIds: []string{"1.0", "1", "x", "2.0", "2", "3"}}).Rows
	if string(rows.Lines) != "2\t2\n1.00\t1.00\n" || !slices.Equal(rows.GoneIds, []string{"1.0", "1", "2.0", "3"}) {
		t.Errorf("got %v", rows)
	}
	if rows := r.read(&pb.ReadRowsRequest{EntityType: "s", EntityIds: []string{"99999", "9"}}).Rows; !slices.Equal(rows.GoneIds, []string{"9"}) {
		t.Errorf("got %v", rows)
	}
}

// It could not be sent as gone, and would stop every copy.
func TestEventWhoseEntityIDIsNoTextIsPassedOver(t *testing.T) {
	t.Parallel()
	r := newRowsRig(t, dbtest.Open(t, dbtest.SQLitePath(t)))
	r.exec(`create table a (id integer, name text, primary key (id, name))`)
	r.track("a", "id", "name")
	c := r.copy(&pb.SubscribeRowsRequest{})
	c.catchUp()
	r.exec(`insert into outfeed_pending (entity_type, entity_id, event_type) values ('a', '[1,"' || x'ff' || '"]', 'touched'); insert into a values (2, 'b')`)
	c.reach("a", map[string]string{`[2,"b"]`: "i2\ttb"})
}

// The rows grow suddenly, so that a query which was sized for the first is broken off.
func TestPagesHoldEachRowOnceAndStaySmall(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		r := newRowsRig(t, db)
		body := map[string]string{"postgres": `repeat('x', %s)`, "sqlite": `printf('%%.*c', %s, 'x')`}[db.Name()]
		r.exec(`create table w (part text, n integer, body text, primary key (part, n))`,
			`with recursive s (n) as (select 1 union all select n + 1 from s where n < 260)
			insert into w select '\`+"\t"+`"', n, `+fmt.Sprintf(body, `case when n > 200 then 500000 else 1 end`)+` from s`)
		r.track("w", "body")
		c := r.copy(&pb.SubscribeRowsRequest{})
		small := func() *pb.SubscribeRowsResponse {
			response := c.next()
			if len(response.Rows) > 0 && len(response.Rows[0].Lines) > 1<<20 {
				t.Fatalf("a response has %d bytes of rows", len(response.Rows[0].Lines))
			}
			return response
		}
		for n := 1; small().Cut == nil; n++ {
			if n%10 == 0 {
				c.resume(t.Context(), r.client)
			}
		}
		if c.sent["w"] != 260 || len(c.rows["w"]) != 260 || c.announced["w"] != 1 {
			t.Fatalf("%d lines gave %d rows, in %d fills", c.sent["w"], len(c.rows["w"]), c.announced["w"])
		}

		r.exec(`update w set body = 'y' || body`)
		for response := small(); response.Cut == nil || c.sent["w"] == 260; {
			response = small()
		}
		for id, row := range c.rows["w"] {
			if !strings.Contains(row, "yx") {
				t.Fatalf("at the cut, row %s is as it was", id)
			}
		}
	})
}

func TestRowThatCannotBeSentHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRowsRig(t, dbtest.Open(t, dbtest.PostgresURL(t)))
	// The type frail takes any number, and fails to print one that is no time.
	r.exec(`create table u (id int primary key, body text)`,
		`insert into u values (1, 'a'), (2, repeat('x', 65 << 20)), (3, 'c')`,
		`create type frail`,
		`create function frail_in(cstring) returns frail language internal immutable strict as 'int8in'`,
		`create function frail_out(frail) returns cstring language internal immutable strict as 'timestamp_out'`,
		`create type frail (input = frail_in, output = frail_out, like = bigint)`,
		`alter table u add at frail`, `insert into u (id, at) values (4, '-9000000000000000000')`)
	r.track("u", "id", "body", "at")
	c := r.copy(&pb.SubscribeRowsRequest{})
	expect := func(first string) {
		t.Helper()
		c.reach("u", map[string]string{"1": "1\t" + first + "\t\\N", "3": "3\tc\t\\N"})
		if !strings.Contains(c.unreadable["2"], "64 MiB") || !strings.Contains(c.unreadable["4"], "error") || len(c.unreadable) != 2 {
			t.Fatalf("the unreadable rows are %v", c.unreadable)
		}
	}
	expect("a")
	clear(c.unreadable)
	r.exec(`update u set body = 'b' where id in (1, 4); select outfeed.append('u', '2', 'touched')`)
	expect("b")
	if ids := slices.Sorted(maps.Keys(c.rows["u"])); len(ids) != 2 {
		t.Fatalf("the rows are %v", ids)
	}
}

func TestBadRequestsForRowsAreRefused(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		r := newRowsRig(t, db)
		r.exec(`create table a (id integer primary key)`, `create table b (id integer primary key)`, `insert into b values (1)`)
		r.track("a", "id")
		r.track("b", "id")
		token := r.read(&pb.ReadRowsRequest{EntityType: "b"}).Rows.Fill.Token
		for request, want := range map[*pb.ReadRowsRequest]codes.Code{
			{EntityType: "c"}:                                  codes.FailedPrecondition,
			{EntityType: ""}:                                   codes.InvalidArgument,
			{EntityType: "a", PageToken: "?"}:                  codes.InvalidArgument,
			{EntityType: "a", PageToken: token}:                codes.InvalidArgument,
			{EntityType: "a", EntityIds: []string{"\x00"}}:     codes.InvalidArgument,
			{EntityType: "a", EntityIds: make([]string, 1001)}: codes.InvalidArgument,
		} {
			if _, err := r.client.ReadRows(t.Context(), request); status.Code(err) != want {
				t.Errorf("%.80v gives %v, not %v", request, err, want)
			}
		}
		for _, request := range []*pb.SubscribeRowsRequest{{Cursor: "?"}, {EntityTypes: []string{"*"}}, {HeartbeatMillis: 1}} {
			if _, err := r.copy(request).stream.Recv(); status.Code(err) != codes.InvalidArgument {
				t.Errorf("%v gives %v", request, err)
			}
		}
	})
}
