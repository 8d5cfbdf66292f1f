package feed_test

import (
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
)

// arrayText writes an array as lib/pq's types do.
type arrayText string

func (a arrayText) Value() (driver.Value, error) { return string(a), nil }

type everyType struct {
	ID      int64
	Flag    bool
	Maybe   *bool
	Big     int64
	Ratio   float64
	Double  float64 `gorm:"type:double precision"`
	Price   string  `gorm:"type:numeric(12,2)"`
	At      time.Time
	Naive   time.Time `gorm:"type:timestamp"`
	Day     time.Time `gorm:"type:date"`
	Raw     []byte
	UUID    uuid.UUID       `gorm:"type:uuid"`
	Tags    arrayText       `gorm:"type:text[]"`
	Numbers arrayText       `gorm:"type:bigint[]"`
	Doc     json.RawMessage `gorm:"type:json"`
	Text    string
	Absent  *time.Time
}

func TestStateIsTheSameOnBothDatabases(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.ok(r.db.AutoMigrate(&everyType{}))
		r.track(&everyType{}, feed.Table{Type: "every", History: true, Columns: strings.Fields(
			"id flag maybe big ratio double price at naive day raw uuid tags numbers doc text absent")})
		tenth := 0.1
		r.ok(r.db.Create(&everyType{
			ID: 1, Flag: true, Maybe: new(false), Big: 9007199254740993, Ratio: tenth + 0.2, Double: math.Inf(-1), Price: "12.34",
			At:    time.Date(2024, 1, 1, 1, 2, 3, 999_990_000, time.FixedZone("", 5*3600+1800)),
			Naive: time.Date(2024, 5, 6, 7, 8, 10, 0, time.UTC), Day: time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC),
			Raw: []byte{0, 0xff}, UUID: uuid.MustParse("0190a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5b"),
			Tags: "{\"a,\\\"b\",\"c\nd\"}", Numbers: "{1,-9223372036854775808}",
			Doc: json.RawMessage(`{"nul":"\u0000","n":1.10}`), Text: "[\"é\"\\\n\x01😀]",
		}).Error)
		const want = `{"id":1,"flag":true,"maybe":false,"big":9007199254740993,"ratio":0.30000000000000004,"double":"-Infinity","price":12.34,` +
			`"at":"2023-12-31T19:32:03.99999Z","naive":"2024-05-06T07:08:10Z","day":"2024-02-29","raw":"\\x00ff",` +
			`"uuid":"0190a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5b","tags":["a,\"b","c\nd"],"numbers":[1,-9223372036854775808],` +
			`"doc":{"nul":"\u0000","n":1.10},"text":"[\"é\"\\\n\u0001😀]","absent":null}`
		r.expectOneForm("every", "1", want)
		r.do(`update every_types set flag = false`, "updated 1")
	})
}

// expectOneForm checks that the trigger, the resolver, a backfill and a listing agree on a new row.
func (r *captureRig) expectOneForm(entityType, id, want string) {
	r.Helper()
	created := r.expect("created " + id)
	r.backfill(entityType)
	listed, _ := r.entities(feed.EntityQuery{Type: entityType})
	for source, got := range map[string]string{
		"trigger": string(created[0].Payload), "resolver": r.states(created...)[0],
		"backfill": string(r.expect("snapshot " + id)[0].Payload), "listing": string(listed[0].State.JSON),
	} {
		if got != want {
			r.Errorf("the %s has\n %s\nwant\n %s", source, got, want)
		}
	}
}

func TestStateIgnoresSessionSettings(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	for name, value := range map[string]string{
		"timezone": "Asia/Kathmandu", "datestyle": "German", "intervalstyle": "sql_standard", "extra_float_digits": "-5",
		"bytea_output": "escape", "search_path": "app",
	} {
		url = dbtest.WithParam(t, url, name, value)
	}
	r := newCaptureRig(t, dbtest.Open(t, url))
	r.exec(`create schema app`, `create type mood as enum ('calm')`, `create domain moment as timestamptz`,
		`create table "Odd" (at timestamptz, day date, span interval, f float8, nan float4, n numeric, b bytea[], times moment[],
			naive timestamp[], cash money, m mood, doc jsonb, never timestamptz, during tstzrange, primary key (at, day))`)
	r.track("Odd", feed.Table{Type: "odd", History: true, Columns: strings.Fields("span f nan n b times naive cash m doc never during")})
	r.exec(`insert into "Odd" values ('2024-01-02T03:04:05Z', '2024-03-04', '1 day -2 hours', 0.1::float8 + 0.2, 'NaN',
		123456789012345678901234567890.10, array['\x00ff'::bytea, null], '{2024-01-02T03:04:05.5Z}', '{2024-01-02T03:04:05}', 1234.5, 'calm', '{"a":1}', 'infinity', '[2024-01-02Z,)')`)
	r.expectOneForm("odd", `["2024-01-02T03:04:05Z","2024-03-04"]`,
		`{"span":"P1DT-2H","f":0.30000000000000004,"nan":"NaN","n":123456789012345678901234567890.10,"b":["\\x00ff",null],`+
			`"times":["2024-01-02T03:04:05.5Z"],"naive":["2024-01-02T03:04:05Z"],"cash":1234.50,"m":"calm","doc":{"a": 1},"never":"infinity",`+
			`"during":"[\"2024-01-02 00:00:00+00\",)"}`)
	r.do(`truncate "Odd"`, `deleted ["2024-01-02T03:04:05Z","2024-03-04"]`)
}

func TestStateKeepsEveryFloat(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.exec(`create table floats (id int primary key, f double precision)`)
		r.track("floats", feed.Table{Type: "float", Columns: []string{"f"}})
		values := []float64{0, 100, 1e15, 1e21, 0.1, math.MaxFloat64, math.SmallestNonzeroFloat64, -1 << 63, 1 << 63}
		random := rand.New(rand.NewPCG(1, 2))
		for len(values) < 400 {
			if f := math.Float64frombits(random.Uint64()); !math.IsNaN(f) {
				values = append(values, f, random.Float64())
			}
		}
		var rows []map[string]any
		for i, f := range values {
			rows = append(rows, map[string]any{"id": i, "f": f})
		}
		r.ok(r.db.Table("floats").Create(rows).Error)
		for i, text := range r.states(r.recorder.Events()...) {
			var got struct{ F float64 }
			if err := json.Unmarshal([]byte(text), &got); err != nil || got.F != values[i] {
				r.Errorf("%v became %s (%v)", values[i], text, err)
			}
		}
	})
}

// Whatever a key's type, its id finds its row, pages pass over it, and other ids are simply gone.
func TestKeysOfEveryType(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		type key struct{ typ, first, firstID, second, secondID string }
		keys := []key{
			{"integer", "-1", "-1", "7", "7"},
			{"smallint", "1", "1", "2", "2"},
			{"text", "''", "", `'{"é\,'`, `{"é\,`},
			{"boolean", "false", "false", "true", "true"},
			{"numeric", "1.5", "1.5", "2", "2"},
			{"double precision", "0.1", "0.1", r.pick("'Infinity'", "9e999"), "Infinity"},
			{"date", "'2024-01-02'", "2024-01-02", "'2024-01-03'", "2024-01-03"},
			{"uuid", "'00000000-0000-0000-0000-00000000000a'", "00000000-0000-0000-0000-00000000000a", "'a0000000-0000-0000-0000-000000000000'", "a0000000-0000-0000-0000-000000000000"},
			{r.pick("bytea", "blob"), r.pick(`'\x00'`, "x'00'"), `\x00`, r.pick(`'\xff'`, "x'ff'"), `\xff`},
		}
		if r.postgres {
			r.exec(`create schema extensions`, `create extension citext schema extensions`, `create type size as enum ('s', 'm')`, `create domain small as int check (value < 9)`)
			keys = append(keys, key{"extensions.citext", "'a'", "a", "'B'", "B"}, key{"size", "'s'", "s", "'m'", "m"}, key{"small", "1", "1", "2", "2"},
				key{"char(3)", "'a'", "a", "'abc'", "abc"}, key{"inet", "'10.0.0.1'", "10.0.0.1/32", "'::1'", "::1/128"}, key{"int[]", "'{1}'", "{1}", "'{1,2}'", "{1,2}"},
				key{"timestamp", "'2024-01-02 03:04:05.6'", "2024-01-02T03:04:05.6Z", "'infinity'", "infinity"})
		} else {
			keys = append(keys, key{"", "1", "1", "'x'", "x"}, key{"text", "'a' || char(0) || 'b'", `\x610062`, "cast(x'c3a9e282' as text)", `\xc3a9e282`},
				key{"datetime", "'2024-01-02 03:04:05+01:00'", "2024-01-02 03:04:05+01:00", "'2025'||'-01-01'", "2025-01-01"})
		}
		for i, k := range keys {
			single, pair := fmt.Sprint("single", i), fmt.Sprint("pair", i)
			r.exec(fmt.Sprintf(`create table %s (k %s primary key, v int)`, single, k.typ), fmt.Sprintf(`create table %s (v int, k %s, n int, primary key (n, k))`, pair, k.typ))
			r.track(single, feed.Table{Type: single, Columns: []string{"v"}})
			r.track(pair, feed.Table{Type: pair, Columns: []string{"v"}})
			singles := r.do(fmt.Sprintf(`insert into %s values (%s, 1), (%s, 2)`, single, k.first, k.second), "created "+k.firstID, "created "+k.secondID)
			r.exec(fmt.Sprintf(`insert into %s select v, k, 5 from %s order by v`, pair, single))
			for _, events := range [][]feed.Event{singles, r.recorder.Events()} {
				entityType := events[0].EntityType
				listed, _ := r.entities(feed.EntityQuery{Type: entityType, PageSize: 1})
				if len(listed) != 2 || listed[0].ID != events[0].EntityID || listed[1].ID != events[1].EntityID {
					r.Fatalf("%s key: listed %+v after the events %+v", k.typ, listed, events)
				}
				want := []string{`{"v":1}`, `{"v":2}`}
				for _, id := range []string{"no key", "A", "007", "1e99999", "99999999999999999999", `\xz`, `[5]`, `[5,"no key"]`, `["x",{}]`, `[5,"\u0000"]`, `[5,null]`, "'"} {
					events, want = append(events, feed.Event{EntityType: entityType, EntityID: id}), append(want, "gone")
				}
				r.expectStates(events, want...)
			}
		}
	})
}

func TestFailedReadIsNeverGone(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		events := r.do(`insert into items (id) values (1)`, "created 1")
		for _, c := range []struct{ change, want string }{{`alter table items drop column org`, `no column "org"`}, {`drop table items`, "no table"}} {
			r.exec(c.change)
			if states, err := r.feed.States(r.Context(), events); !errors.Is(err, feed.ErrUnavailable) || !strings.Contains(err.Error(), c.want) {
				r.Errorf("after %s, States = %v, %v", c.change, states, err)
			}
			r.expectProblem(c.want)
		}
	})
}

func TestEntities(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.fillItems(30)
		r.exec(`update items set removed = '2024-01-01' where id > 27`, `update items set org = null where id = 3`)
		for _, c := range []struct {
			tenants []string
			want    string
		}{
			{[]string{"org0"}, "6 9 12 15 18 21 24 27"},
			{[]string{"org0", ""}, "3 6 9 12 15 18 21 24 27"},
			{[]string{"ORG0", "it's"}, ""},
			{nil, "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27"},
		} {
			var ids []string
			listed, _ := r.entities(feed.EntityQuery{Type: "item", Tenants: c.tenants, PageSize: 4})
			for _, e := range listed {
				ids = append(ids, e.ID)
			}
			if got := strings.Join(ids, " "); got != c.want {
				r.Errorf("tenants %q have %s, want %s", c.tenants, got, c.want)
			}
		}

		r.ok(r.db.Exec(`update items set name = ? where id <= 4`, strings.Repeat("x", 600_000)).Error)
		if listed, pages := r.entities(feed.EntityQuery{Type: "item"}); len(listed) != 27 || pages != 3 {
			r.Errorf("large rows came as %d entities in %d pages, want 27 in 3", len(listed), pages)
		}

		first, err := r.feed.Entities(r.Context(), feed.EntityQuery{Type: "item", PageSize: 1})
		r.ok(err)
		r.trackUsers()
		for _, c := range []struct {
			query feed.EntityQuery
			want  error
		}{
			{feed.EntityQuery{Type: "order"}, feed.ErrNotTracked},
			{feed.EntityQuery{}, feed.ErrInvalidRequest},
			{feed.EntityQuery{Type: "item", PageSize: -1}, feed.ErrInvalidRequest},
			{feed.EntityQuery{Type: "item", PageToken: first.NextPageToken + "A"}, feed.ErrInvalidRequest},
			{feed.EntityQuery{Type: "user", PageToken: first.NextPageToken}, feed.ErrInvalidRequest},
		} {
			if _, err := r.feed.Entities(r.Context(), c.query); !errors.Is(err, c.want) {
				r.Errorf("Entities(%+v) = %v, want %v", c.query, err, c.want)
			}
		}
	})
}
