package feed

import (
	"testing"
	"time"

	"github.com/outfeed/outfeed/internal/reporting"
)

func TestConsumerStates(t *testing.T) {
	now, long := time.Now(), time.Now().Add(-time.Hour)
	for _, c := range []struct {
		report report
		lag    Backlog
		want   ConsumerState
	}{
		{report{Subscribed: true, Moved: long}, Backlog{}, ConsumerIdle},
		{report{Subscribed: true, Moved: long}, Backlog{Count: 1, Age: time.Second}, ConsumerActive},
		{report{Subscribed: true, Moved: now, Attempts: 1}, Backlog{Count: 1}, ConsumerActive},
		{report{Subscribed: true, Moved: now}, Backlog{Count: 1, Age: time.Hour}, ConsumerBehind},
		{report{Subscribed: true, Moved: now}, Backlog{More: true}, ConsumerBehind},
		{report{Subscribed: true, Moved: long}, Backlog{Count: 1, Age: time.Hour}, ConsumerStuck},
		{report{Moved: now, Attempts: 3}, Backlog{}, ConsumerStuck},
		{report{Moved: now}, Backlog{}, ConsumerDisconnected},
	} {
		if got := judge(reporting.Row[report]{Report: c.report, Present: true}, c.lag); got != c.want {
			t.Errorf("%+v with %+v is %s, want %s", c.report, c.lag, got, c.want)
		}
		if got := judge(reporting.Row[report]{Report: c.report}, c.lag); got != ConsumerDisconnected {
			t.Errorf("%+v is %s after it has left", c.report, got)
		}
	}
}

func TestALiveCopyOutranksThatOfAKilledServer(t *testing.T) {
	type row = reporting.Row[report]
	now, before, group := time.Now(), time.Now().Add(-time.Minute), Shard{Count: 4}
	for name, c := range map[string]struct{ killed, live row }{
		"stuck, beside a standby": {row{Silent: true, Report: report{Attempts: 9, Moved: now}}, row{Report: report{Standby: true, Moved: before}}},
		"stuck, in a group":       {row{Silent: true, Report: report{Attempts: 9, Slowest: group}}, row{Report: report{Subscribed: true, Slowest: group}}},
		"stuck, and rewound":      {row{Report: report{Attempts: 9, Checkpoint: 7, Moved: before}}, row{Report: report{Checkpoint: 2, Moved: now}}},
		"well, and rewound":       {row{Report: report{Checkpoint: 7, Moved: before}}, row{Report: report{Attempts: 9, Checkpoint: 2, Moved: now}}},
	} {
		c.killed.Present, c.live.Present, c.live.Name = true, true, "live"
		for _, rows := range [][]row{{c.killed, c.live}, {c.live, c.killed}} {
			if best, _ := mostTelling(rows); best.Name != "live" {
				t.Errorf("%s: chose %+v", name, best)
			}
		}
	}
}
