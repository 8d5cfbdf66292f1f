package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/tests/testkit"
)

// numbered repeats a text that has the number of the repeat as %[1]d, and the next one as %[2]d.
func numbered(format string, n int) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.NewReplacer("%[1]d", fmt.Sprint(i), "%[2]d", fmt.Sprint(i+1)).Replace(format))
	}
	return b.String()
}

func TestAFileBeyondALimitIsRefusedCheaply(t *testing.T) {
	long := strings.Repeat("x", 1<<19)
	for name, c := range map[string]struct{ text, want string }{
		"brackets":        {strings.Repeat("[", 200_000), "f:1: " + tooDeep},
		"braces":          {strings.Repeat("{a: ", 50_000), tooDeep},
		"dashes":          {strings.Repeat("- ", 50_000) + "a", tooDeep},
		"explicit keys":   {strings.Repeat("? ", 50_000) + "a", tooDeep},
		"keys":            {numbered("k%[1]d: 1\n", 50_000), "f:1001: " + tooManyKeys},
		"anchored keys":   {numbered("&a%[1]d k: 1\n", 50_000), "f:1001: " + tooManyKeys},
		"merged keys":     {"<<:\n" + numbered("- k%[1]d: 1\n", 5000), tooManyKeys},
		"a long key":      {long + ":\n" + strings.Repeat("- a\n", 5000), keyTooLong},
		"nested aliases":  {"a0: &a0 [x]\n" + numbered("a%[2]d: &a%[2]d ["+strings.Repeat("*a%[1]d, ", 9)+"]\n", 70), tooManyValues},
		"aliased text":    {"name: &a " + long + "\ntokens: [" + strings.Repeat("*a, ", 5000) + "]", tooMuchText},
		"referenced text": {"name: " + strings.Repeat("${file:"+testkit.WriteFile(t, "long", long)+"}", 5000), tooMuchText},
		"stray tokens":    {strings.Repeat("*a ", 300_000), tooManyValues},
		"errors":          {"tokens:\n" + strings.Repeat("- a\n", 20_000), "f: stopped after 100 errors"},
		"empty entries":   {"tokens:\n" + strings.Repeat("-\n", 50_000), tooManyValues},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		file, got := load(t, c.text)
		runtime.ReadMemStats(&after)
		if file != nil || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %.300s\nwant %s", name, got, c.want)
		}
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 400 {
			t.Errorf("%s: allocated %d MiB", name, allocated)
		}
	}
}

func TestALargeInstallationIsWithinTheLimits(t *testing.T) {
	tenants := "[" + numbered("t%[1]d, ", check.MaxTenants) + "]"
	text := "tokens:\n- {name: first, token: first, tenants: &all " + tenants + "}\n" +
		numbered("- name: n%[1]d\n  token: s%[1]d\n  tenants: *all\n", 20) +
		"sinks:\n" + numbered("- id: s%[1]d\n  kind: table\n  config:\n    table: t%[1]d\n", 1500)
	file, problems := load(t, text)
	if problems != "" || len(file.Sinks) != 1500 || len(file.Tokens[20].Tenants) != check.MaxTenants {
		t.Errorf("%.300s", problems)
	}
}

func TestWhatCouldNeverMatchIsNamed(t *testing.T) {
	const track = "track: [{type: Order, table: orders, columns: [id]}]\n"
	sink := func(from string) string {
		return "sinks: [{id: a, kind: table, config: {table: t}, from: " + from + "}]"
	}
	for _, c := range []struct {
		text, want string
		valid      bool
	}{
		{"tokens: [{name: a, token: b, tenants: [" + numbered("t%[1]d,", 2000) + "]}]", "f:1: tokens[0].tenants: has 2000 entries; the limit is 1024", false},
		{"tokens: [{name: a, token: b, types: [" + numbered("t%[1]d,", 257) + "]}]", "tokens[0].types: has 257 entries; the limit is 256", false},
		{sink("{event_types: [" + numbered("t%[1]d,", 257) + "]}"), "sinks[0].from.event_types: has 257 entries", false},
		{track + sink("{types: [order]}"), `f:2: sinks[0].from.types[0]: the tracked type is "Order"`, false},
		{track + sink("{types: [orders]}"), `warning: sinks[0].from.types[0]: "orders" is a table`, true},
		{track + "tokens: [{name: a, token: b, types: [ORDER]}]", "warning: tokens[0].types[0]: the tracked type", true},
		{track + "retention: [{type: order, compact_after: 1h}]", "warning: retention[0].type: the tracked type", true},
		{track + "tokens: [{name: a, token: b, types: [Order, order]}]", "", true},
		{track + sink("{types: [order], uri: '127.0.0.1:1'}"), "", true},
		{track + sink("{types: [appended]}"), "", true},
	} {
		file, got := load(t, c.text)
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") || (file != nil) != c.valid {
			t.Errorf("%.200s\ngot  %s\nwant %s", c.text, got, c.want)
		}
	}

	file, _ := load(t, sink("{types: [order]}"))
	if err := file.AddTracks([]Track{{Type: "Order", Table: "Order"}}); err == nil || !strings.Contains(err.Error(), "case counts") {
		t.Errorf("a table from the command line: %v", err)
	}
}

// FuzzLimits repeats a piece of text, since the fuzzer makes no large file by itself. What is read must be within
// the limits, and neither reading nor refusing may cost much.
func FuzzLimits(f *testing.F) {
	f.Add("", "k%[1]d: 1\n", "", uint16(maxKeys))
	f.Add("", "k%[1]d: 1\n", "", uint16(maxKeys+1))
	f.Add("<<:\n", "- k%[1]d: 1\n", "", uint16(maxKeys+1))
	f.Add("a0: &a0 [x]\n", "a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d]\n", "", uint16(16))
	f.Add("? ", "k", "\n: 1", uint16(maxKeyBytes+1))
	f.Add("a: ", "[{b: ", "", uint16(maxDepth))
	f.Fuzz(func(t *testing.T, first, piece, last string, repeats uint16) {
		text := first + numbered(piece, min(int(repeats), maxFileBytes/(1+len(piece)))) + last
		if len(text) > maxFileBytes {
			return
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		d := decoder{origin: "f"}
		root := d.parse(text)
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 1024 {
			t.Fatalf("%d bytes took %d MiB", len(text), allocated)
		}
		if root == nil {
			if len(d.problems) == 0 {
				t.Fatal("refused without a message")
			}
			return
		}
		var held size
		for todo := []*node{root}; len(todo) > 0; todo = todo[1:] {
			n := todo[0]
			held.values++
			held.bytes += len(n.text)
			if held.values > maxValues || held.bytes > maxTextBytes || len(n.key) > maxKeyBytes || n.shape == mapping && len(n.children) > maxKeys {
				t.Fatalf("line %d is beyond a limit: %+v so far, a key of %d bytes, %d entries", n.line, held, len(n.key), len(n.children))
			}
			todo = append(todo, n.children...)
		}
	})
}
