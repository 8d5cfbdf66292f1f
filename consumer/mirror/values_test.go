package mirror_test

import (
	"database/sql/driver"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
)

// arrayText is an array as lib/pq's types write it.
type arrayText string

func (a arrayText) Value() (driver.Value, error) { return string(a), nil }

type item struct {
	ID      int64 `gorm:"autoIncrement:false"`
	Flag    bool
	Maybe   *bool
	Big     int64
	Ratio   float64
	Double  float64 `gorm:"type:double precision"`
	Price   float64 `gorm:"type:numeric(12,2)"`
	At      time.Time
	Day     time.Time `gorm:"type:date"`
	Raw     []byte
	UUID    string    `gorm:"type:uuid"`
	Tags    arrayText `gorm:"type:text[]"`
	Numbers arrayText `gorm:"type:bigint[]"`
	Doc     string    `gorm:"type:json"`
	Text    string
	Absent  *time.Time
}

func TestOneModelArrivesExactly(t *testing.T) {
	allPairs(t, func(p *pair) {
		must(p, p.source.AutoMigrate(&item{}))
		must(p, p.copy.AutoMigrate(&item{}))
		must(p, p.feed.Track(p.Context(), &item{}, feed.Table{Type: "item", Columns: strings.Fields(
			"id flag maybe big ratio double price at day raw uuid tags numbers doc text absent")}))
		random := rand.New(rand.NewPCG(1, 2))
		texts := []string{"[\"é\"\\\n\x01😀]", "NULL", "", `\x00`, "007", "{a,b}", "'); drop table items; --"}
		var want []item
		for i := range 60 {
			want = append(want, item{
				ID: 9007199254740993 + int64(i), Flag: i%2 == 0, Maybe: new(false), Big: math.MinInt64 + int64(i),
				Ratio: random.Float64() * 1000, Double: math.Float64frombits(random.Uint64() >> 2), Price: float64(1200+i) / 100,
				At: time.Date(2024, 1, 1, 1, 2, 3, 999_999_000, time.UTC), Day: time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC),
				Raw: []byte{0, 0xff, byte(i)}, UUID: "0190a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5b", Tags: `{"a,\"b","c d","NULL"}`,
				Numbers: "{1,-9223372036854775808}", Doc: `{"nul":"\u0000","n":1.10,"big":9007199254740993}`, Text: texts[i%len(texts)],
			})
		}
		want[1].Double, want[2].Double, want[3].Doc, want[4].Tags = math.Inf(-1), math.MaxFloat64, `"a string"`, "{}"
		must(p, p.source.Create(slices.Clone(want)).Error)
		p.start()
		p.caughtUp()

		var got []item
		must(p, p.copy.Order("id").Find(&got).Error)
		if len(got) != len(want) {
			p.Fatalf("got %d rows, want %d", len(got), len(want))
		}
		for i, row := range got {
			row.At, row.Day = row.At.UTC(), row.Day.UTC()
			if !reflect.DeepEqual(row, want[i]) {
				p.Fatalf("got\n%+v, want\n%+v", row, want[i])
			}
		}
		if report := p.expectDifferences(false); report.Rows != len(want) || report.Behind != 0 {
			p.Errorf("verify reported %+v", report)
		}
	})
}

func TestPostgresTypesArriveExactlyWhateverTheSettings(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	for name, value := range map[string]string{
		"timezone": "Asia/Kathmandu", "datestyle": "German", "intervalstyle": "sql_standard", "extra_float_digits": "-5",
		"bytea_output": "escape", "default_query_exec_mode": "simple_protocol",
	} {
		url = dbtest.WithParam(t, url, name, value)
	}
	p := newPair(t, openKind(t, "postgres"), dbtest.Open(t, url))
	p.both(`create type mood as enum ('calm')`, `create type spot as (x int, note text)`, `create domain short as varchar(5)`,
		`create table items (at timestamptz, code bytea, n bigint generated always as identity, span interval, f float8, nan float4,
			exact numeric, blobs bytea[], grid int[][], naive timestamp, cash money, m mood, doc jsonb, nothing jsonb not null, docs jsonb[],
			never timestamptz, during tstzrange, s spot, spots spot[], d short, padded char(4), bits bit(3), net inet, "Odd ""name" text,
			twice float8 generated always as (f * 2) stored, primary key (n, at, code))`)
	columns := append(strings.Fields("span f nan exact blobs grid naive cash m doc nothing docs never during s spots d padded bits net twice"), `Odd "name`)
	p.track(feed.Table{Type: "item", Columns: columns})
	p.produce(`insert into items values ('2024-01-02T03:04:05.678Z', '\x00ff', default, '-1 day 2 hours', 0.1::float8 + 0.2, 'NaN',
		123456789012345678901234567890.10, array['\x00ff'::bytea, null], '{{1,2},{3,null}}', '2024-01-02T03:04:05', 1234.5, 'calm',
		'{"a": 1.10}', 'null', array['[1]'::jsonb, '"x"'], 'infinity', '[2024-01-02Z,)', row(1, 'a"b'), array[row(2, null)::spot],
		'abc', 'ab', '101', '10.0.0.1/8', 'x')`,
		`insert into items (at, code, nothing) values ('2024-01-02Z', '', '1'), ('2025-01-02Z', 'gone', '1')`)
	p.start()
	p.caughtUp()
	p.produce(`delete from items where code = 'gone'`)
	p.caughtUp()

	dump := `select t::text from items t order by n`
	plain := dbtest.Open(t, strings.SplitN(url, "?", 2)[0]+"?sslmode=disable")
	if got, want := lines(t, plain, dump), lines(t, p.source, dump); !slices.Equal(got, want) || len(want) != 2 {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
	p.expectDifferences(false)
	p.tamper(`update items set exact = exact + 0.01, s = row(1, 'c') where n = 1`)
	id, _ := json.Marshal([]any{1, "2024-01-02T03:04:05.678Z", `\x00ff`})
	p.expectDifferences(true, "changed "+string(id)+" exact,s")
	p.expectDifferences(false)
}

func TestSQLiteKeepsLongNumbersAsText(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.produce(`create table items (id uuid primary key, org text, name numeric)`,
			`insert into items values ('0190a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5b', 'a', 123456789012345678901234567890.10)`)
		p.tamper(`create table items (id text primary key, org text, name text) strict, without rowid`)
		p.track(itemsTable())
		p.start()
		p.caughtUp()
		p.expect("0190a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5b a 123456789012345678901234567890.10")
	}, "postgres-sqlite")
}
