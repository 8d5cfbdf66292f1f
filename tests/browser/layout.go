package browser

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/outfeed/outfeed/tests/feedkit"
)

// The widths of screens, in CSS pixels.
const (
	phone   = 390
	tablet  = 1024
	desktop = 1280
	height  = 800
)

//go:embed layout.js
var layoutFaults string

// Screenshot fails the test unless the page can be read and used on a phone, a tablet and a desktop. If
// OUTFEED_TEST_SCREENSHOTS names a folder, it also saves the page there, light and dark.
func (b Tab) Screenshot(name string) {
	b.t.Helper()
	folder := os.Getenv("OUTFEED_TEST_SCREENSHOTS")
	for _, width := range []int64{phone, tablet, desktop} {
		b.Do(chromedp.EmulateViewport(width, height))
		b.Until("innerWidth === %d", width)
		faults, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]string](fmt.Sprintf("(%s)(%d)", layoutFaults, width)))
		feedkit.Must(b.t, err)
		if len(faults) > 0 {
			b.t.Errorf("%s, %d px wide:\n%s", name, width, strings.Join(faults, "\n"))
		}
		if folder != "" && width != tablet {
			b.save(filepath.Join(folder, fmt.Sprint(name, "-", width)))
		}
	}
}

func (b Tab) save(stem string) {
	b.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		feedkit.Must(b.t, err)
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		feedkit.Must(b.t, err)
		feedkit.Must(b.t, os.WriteFile(stem+"-"+scheme+".png", png, 0o644))
	}
}
