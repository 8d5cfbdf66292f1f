package api_test

import (
	"net/http"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/browser"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func liveStartsAfresh(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	s.append(feedkit.Events("kept", 1)...)
	backup := dbtest.SQLitePath(t)
	feedkit.Must(t, s.db.Exec("vacuum into ?", backup).Error)
	s.visit(b, "ada", "live")
	b.See("main .pill", "live")
	s.append(feedkit.Events("lost", 5)...)
	b.See("main", "5 events so far")

	s.serve(backup)
	s.append(feedkit.Events("restored", 1)...)
	b.Until(`find(".notice", "was restored") && find("td", "restored") && !find("td", "lost") && find("main .pill", "live")`)
	b.Screenshot("live-afresh")

	s.serve(dbtest.SQLitePath(t))
	b.Until(`find(".notice", "another database") && !find("td")`)
	s.append(feedkit.Events("order", 1)...)
	b.See("tr", "order")

	// After more than one request's worth, it still has the newest.
	s.append(feedkit.Events("burst", 1500)...)
	b.Until(`find("tbody tr").innerText.includes("1500") && document.querySelectorAll("tbody tr").length === 100 && find("main", "over 1,001 events")`)

	b.Enter("type", "Order")
	b.See("main", "no type “Order”", "It has burst, order.")
	s.append(feedkit.Events("Order", 1)...)
	b.See("tr", "Order")
}

func liveNoticesSilence(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	s.visit(b, "ada", "live")
	b.See("main .pill", "live")
	working := s.answer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	b.See("main .pill", "reconnecting")
	b.Until(`find("#offline", "silent") && find("header .pill", "unknown")`)
	s.append(feedkit.Events("meanwhile", 2)...)
	s.answer(*working)
	b.Until(`find("main", "2 events so far") && find("main .pill", "live")`)
}

// A browser has six connections for a site.
func liveInManyTabs(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	tabs := []browser.Tab{b}
	for range 6 {
		tabs = append(tabs, b.Window(t))
	}
	for _, tab := range tabs {
		s.visit(tab, "ada", "live")
		tab.See("main .pill", "live")
	}
	s.append(feed.Event{EntityType: "order", EntityID: "everywhere", Type: "placed"})
	for _, tab := range tabs {
		tab.See("tr", "everywhere")
	}
}
