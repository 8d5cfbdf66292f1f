package mirror

import (
	"encoding/hex"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/internal/copytext"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// sqliteLayout is that of a SQLite table with a text key and n more columns, of each affinity in turn.
func sqliteLayout(n int, asJSON bool) *layout {
	key := &column{name: "id", keyPlace: 1, base: affinityText}
	l := &layout{
		target: &target{db: database{dialect: sqlite{}}, columns: []*column{key}, key: []*column{key}},
		shape:  &pb.Table{},
	}
	affinities := []string{affinityNone, affinityNumeric, affinityText}
	for i := range n {
		c := &column{name: fmt.Sprint("c", i), index: i + 1, base: affinities[i%len(affinities)]}
		l.columns = append(l.columns, c)
		l.fields = append(l.fields, c)
		l.shape.Columns = append(l.shape.Columns, &pb.Column{Name: c.name, Json: asJSON})
	}
	return l
}

// FuzzExactRow checks that a row's id and values come out of a line as they went in.
func FuzzExactRow(f *testing.F) {
	f.Add("1", "plain", int64(1), 0.1, []byte{0})
	f.Add("a\tb\n", `\N`, int64(math.MinInt64), math.Inf(-1), []byte{})
	f.Add(`\N`, "\\t\r\n\xff\x00\\", int64(0), math.SmallestNonzeroFloat64, []byte("\t"))
	f.Fuzz(func(t *testing.T, id, text string, whole int64, float float64, blob []byte) {
		if math.IsNaN(float) {
			return // SQLite stores none.
		}
		line := fmt.Sprintf("%s\tt%s\ti%d\tr%g\tb%s\t%s\n", copytext.Escape(id), copytext.Escape(text), whole, float, hex.EncodeToString(blob), copytext.Null)
		got, rejected := sqliteLayout(5, false).decode(&pb.Rows{Lines: []byte(line + line)}, everyID)
		if len(rejected) > 0 || len(got.found) != 2 {
			t.Fatalf("%q twice gave %d rows and %v", line, len(got.found), rejected)
		}
		want := []any{id, text, whole, float, append([]byte{}, blob...), nil}
		for _, r := range got.found {
			if r.id != id || !reflect.DeepEqual(r.values, want) {
				t.Errorf("%q gave %q with %#v, want %#v", line, r.id, r.values, want)
			}
		}
	})
}

// FuzzExactLines checks that every line of any text is either a row with all its fields, or is rejected.
func FuzzExactLines(f *testing.F) {
	for _, seed := range []string{"", "\n", "1\ti1\tr2\tt3\n2\ti1\n", "1\t\t\t\n", "1\tbx\tr\ti\n", "1\t\\N\t\\N\t\\", "1\t[1\t1e999\t{}\n", "1\t1\t0.1234567890123456789012\t2"} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, asJSON bool) {
		lines, whole := 0, 0
		for line := range strings.Lines(text) {
			lines++
			if strings.Count(line, "\t") == 3 {
				whole++
			}
		}
		got, rejected := sqliteLayout(3, asJSON).decode(&pb.Rows{Lines: []byte(text)}, everyID)
		if len(got.found)+len(rejected) != lines || len(got.found) > whole {
			t.Errorf("%d lines, %d of them whole, gave %d rows and %v", lines, whole, len(got.found), rejected)
		}
	})
}
