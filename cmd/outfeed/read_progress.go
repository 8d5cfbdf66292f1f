package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/outfeed/outfeed/consumer"
)

// replayBar shows how much of a range of ids a replay has passed.
type replayBar struct {
	out    io.Writer // nil for no bar
	bounds consumer.Range
	bar    *progressbar.ProgressBar
}

// newReplayBar draws on a terminal, unless the events go there too and show the progress themselves.
func newReplayBar(a *app, bounds consumer.Range) *replayBar {
	terminal := func(w io.Writer) bool {
		file, ok := w.(*os.File)
		return ok && term.IsTerminal(int(file.Fd()))
	}
	if !terminal(a.stderr) || terminal(a.stdout) {
		return &replayBar{}
	}
	return &replayBar{out: a.stderr, bounds: bounds}
}

func (r *replayBar) observe(s consumer.Status) {
	if r.out == nil || s.Head <= r.bounds.After {
		return
	}
	if r.bar == nil {
		if r.bounds.Until == 0 || r.bounds.Until > s.Head {
			r.bounds.Until = s.Head
		}
		r.bar = progressbar.NewOptions64(max(1, r.bounds.Until-r.bounds.After),
			progressbar.OptionSetWriter(r.out), progressbar.OptionSetDescription("replaying"), progressbar.OptionShowCount(),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = r.bar.Set64(max(0, s.Checkpoint-r.bounds.After))
}

func (r *replayBar) clear() {
	if r.bar != nil {
		_ = r.bar.Clear()
	}
}
