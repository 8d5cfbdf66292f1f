package cli_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/internal/feedkit"
)

func skipYear(t *testing.T, database string) {
	db := dbtest.Open(t, database)
	feedkit.SkipYear(t, feedkit.Open(t, db, feed.Config{Attach: true}), db)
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
