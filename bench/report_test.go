package bench

import (
	"fmt"
	"os"
	"strconv"
	"testing"
)

// figure is one comparison. Without a reference, its value is held against the target itself.
type figure struct {
	name             string
	value, reference float64
	unit             string
	// The target for value/reference. Set one, or neither for a figure that is only recorded.
	atLeast, atMost float64
}

var rows []string

// report adds a row to the table that is printed after the last benchmark.
func report(b *testing.B, f figure) {
	b.Helper()
	ratio, times, reference, shown := f.value, " "+f.unit, "", ""
	if f.reference != 0 {
		ratio, times, reference = f.value/f.reference, "x", number(f.reference)+" "+f.unit
		shown = number(ratio) + "x"
	}
	target, verdict := "", ""
	switch {
	case f.atLeast != 0:
		target = fmt.Sprintf("≥ %g%s", f.atLeast, times)
	case f.atMost != 0:
		target = fmt.Sprintf("≤ %g%s", f.atMost, times)
	}
	if target != "" {
		verdict = "met"
		if ratio < f.atLeast || f.atMost != 0 && ratio > f.atMost {
			verdict = "**missed**"
		}
	}
	row := fmt.Sprintf("| %s | %s %s | %s | %s | %s | %s |", f.name, number(f.value), f.unit, reference, shown, target, verdict)
	rows = append(rows, row)
	b.Log(row)
}

func number(v float64) string {
	if v < 100 {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func TestMain(m *testing.M) {
	code := m.Run()
	if len(rows) > 0 {
		fmt.Printf("\nAt scale %g:\n\n| Measure | Outfeed | Reference | Ratio | Target | |\n|---|---|---|---|---|---|\n", scale())
		for _, row := range rows {
			fmt.Println(row)
		}
	}
	os.Exit(code)
}
