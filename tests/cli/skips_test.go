package cli_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/browser"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func skipYear(t *testing.T, database string) {
	db := dbtest.Open(t, database)
	feedkit.SkipYear(t, feedkit.Open(t, db, feed.Config{Attach: true}), db)
}

func TestLivePageGoesOnAcrossASkip(t *testing.T) {
	t.Parallel()
	database := dbtest.SQLitePath(t)
	s := startServe(t, "--db", database)
	b := browser.Open(t)
	b.Do(chromedp.Navigate("http://" + s.http + "/"))
	b.Press("nav a", "Live")
	b.See(".pill", "live")
	appendEvents(t, database, feedkit.Events("before", 1)...)
	b.See("main", "1 event so far")
	skipYear(t, database) // ends the stream
	appendEvents(t, database, feedkit.Events("beyond", 2)...)
	b.See("main", "3 events so far", "beyond")
}
