package main

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/internal/feedkit"
	"github.com/outfeed/outfeed/internal/ops"
	"github.com/outfeed/outfeed/internal/testkit"
)

func skipYear(t *testing.T, database string) {
	db := dbtest.Open(t, database)
	feedkit.SkipYear(t, feedkit.Open(t, db, feed.Config{Attach: true}), db)
}

func TestReplayProgressLeavesOutSkippedIDs(t *testing.T) {
	addRecordingKind(t)
	database := dbtest.SQLitePath(t)
	k, _ := serveSink(t, database, `{ id: s, kind: record }`)
	appendEvents(t, database, feedkit.Events("room", 2)...)
	skipYear(t, database)
	appendEvents(t, database, feedkit.Events("room", 2)...)

	c := k.server.connectors
	feedkit.Must(t, c.Replay(t.Context(), "s", ops.Start{After: 1}, 0))
	testkit.Eventually(t, "the replay to finish", func() bool { return c.replayOf("s").State == "finished" })
	if r := c.replayOf("s"); r.Done != 3 || r.Total != 3 {
		t.Errorf("got %+v", r)
	}
}

func TestLivePageGoesOnAcrossASkip(t *testing.T) {
	database := dbtest.SQLitePath(t)
	s := startServe(t, "--db", database)
	b := openBrowser(t)
	b.do(chromedp.Navigate("http://" + s.http + "/"))
	b.press("nav a", "Live")
	b.see(".pill", "live")
	appendEvents(t, database, feedkit.Events("before", 1)...)
	b.see("main", "1 event so far")
	skipYear(t, database) // ends the stream
	appendEvents(t, database, feedkit.Events("beyond", 2)...)
	b.see("main", "3 events so far", "beyond")
}
