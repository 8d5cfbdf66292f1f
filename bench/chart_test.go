package bench

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
	"testing"
)

type bar struct {
	label string
	value float64
	ours  bool
}

// drawChart writes a bar chart to the file in OUTFEED_BENCH_CHART, if that is set.
func drawChart(b *testing.B, title string, bars ...bar) {
	path := os.Getenv("OUTFEED_BENCH_CHART")
	if path == "" {
		return
	}
	slices.SortFunc(bars, func(x, y bar) int { return cmp.Compare(y.value, x.value) })
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="14" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="28" font-weight="bold">%s</text>
`, 56+30*len(bars), html.EscapeString(title))
	for i, bar := range bars {
		y, width, colour := 46+30*i, 390*bar.value/bars[0].value, "#afb8c1"
		if bar.ours {
			colour = "#0969da"
		}
		fmt.Fprintf(&svg, `<text x="262" y="%d" text-anchor="end">%s</text><rect x="272" y="%d" width="%.0f" height="20" fill="%s"/><text x="%.0f" y="%[1]d">%[7]s</text>`+"\n",
			y+15, html.EscapeString(bar.label), y, width, colour, 280+width, number(bar.value))
	}
	must(b, os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644))
}
