package cli

import (
	"io"

	"github.com/schollz/progressbar/v3"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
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
	if !terminal.Is(a.Stderr) || terminal.Is(a.Stdout) {
		return &replayBar{}
	}
	return &replayBar{out: a.Stderr, bounds: bounds}
}

func (r *replayBar) observe(s consumer.Status) {
	if r.out == nil || s.Head <= r.bounds.After {
		return
	}
	if r.bar == nil {
		if r.bounds.Until == 0 || r.bounds.Until > s.Head {
			r.bounds.Until = s.Head
		}
		r.bar = terminal.NewProgressBar(r.out, "replaying", s.Count(r.bounds.After, r.bounds.Until))
	}
	_ = r.bar.Set64(s.Count(r.bounds.After, s.Checkpoint))
}

func (r *replayBar) clear() {
	if r.bar != nil {
		_ = r.bar.Clear()
	}
}
