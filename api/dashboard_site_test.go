package api_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/go-chi/chi/v5"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/tests/browser"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// TestDashboardInAHost runs each case in a window of one browser.
func TestDashboardInAHost(t *testing.T) {
	t.Parallel()
	b := browser.Open(t)
	for name, test := range map[string]func(*testing.T, browser.Tab){
		"the host's session decides":     hostSessionDecides,
		"sign out stays":                 signOutStays,
		"live starts afresh":             liveStartsAfresh,
		"live notices silence":           liveNoticesSilence,
		"live in many tabs":              liveInManyTabs,
		"rates of a young, quiet tenant": ratesOfAYoungQuietTenant,
		"changes by path":                changesByPath,
		"an entity across tenants":       entityAcrossTenants,
		"ids as written":                 idsAsWritten,
		"until includes its second":      untilIncludesItsSecond,
		"back keeps the place":           backKeepsThePlace,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b.Window(t))
		})
	}
}

// site is a service with sessions of its own, which has the dashboard under /admin/feed.
type site struct {
	t    *testing.T
	url  string
	db   *gorm.DB
	feed *feed.Feed
	// behind is what answers under the prefix.
	behind atomic.Pointer[http.Handler]
}

type userKey struct{}

var siteUsers = map[string]api.Scope{
	"ada":    {Name: "ada", Admin: true},
	"viewer": {Name: "viewer"},
	"acme":   {Name: "acme", Types: []string{"order"}, Tenants: []string{"acme"}},
}

func authorizeSiteUser(ctx context.Context, token string) (api.Scope, error) {
	user, _ := ctx.Value(userKey{}).(string)
	scope, known := siteUsers[user+token]
	if !known {
		return scope, fmt.Errorf("%w: sign in to the shop", api.ErrUnauthenticated)
	}
	return scope, nil
}

func openSite(t *testing.T, database string) *site {
	s := &site{t: t}
	s.serve(database)
	router := chi.NewRouter()
	server := httptest.NewUnstartedServer(router)
	// All ports of an address share their cookies.
	cookie := "user-" + strings.ReplaceAll(server.Listener.Addr().String(), ":", "-")
	router.Get("/login", func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: cookie, Value: r.FormValue("user"), Path: "/"})
		http.Redirect(w, r, "/admin/feed", http.StatusFound)
	})
	router.Mount("/admin/feed", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, err := r.Cookie(cookie)
		if err == nil {
			r = r.WithContext(context.WithValue(r.Context(), userKey{}, session.Value))
		}
		(*s.behind.Load()).ServeHTTP(w, r)
	}))
	server.Start()
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	s.url = server.URL
	return s
}

// serve puts the feed of a database behind the site's address.
func (s *site) serve(database string) {
	s.db = dbtest.Open(s.t, database)
	s.feed = feedkit.Start(s.t, s.db)
	s.answer(api.Handler(s.feed, api.WithAuthorizer(authorizeSiteUser)))
}

// answer returns the handler that it replaces.
func (s *site) answer(handler http.Handler) *http.Handler { return s.behind.Swap(&handler) }

// visit signs in, and opens a page of the dashboard.
func (s *site) visit(b browser.Tab, user, page string) {
	b.Do(chromedp.Navigate(s.url + "/login?user=" + user + "#/" + page))
}

// append returns once the events have their ids.
func (s *site) append(events ...feed.Event) {
	s.t.Helper()
	feedkit.Must(s.t, s.feed.Append(s.db, events...))
	s.exec()
}

// exec returns once the statements' events have their ids.
func (s *site) exec(statements ...string) {
	s.t.Helper()
	dbtest.Exec(s.t, s.db, statements...)
	_, err := s.feed.Describe(s.t.Context())
	feedkit.Must(s.t, err)
}

func hostSessionDecides(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	s.append(feed.Event{EntityType: "order", EntityID: "ours", Type: "placed", TenantID: "acme"},
		feed.Event{EntityType: "order", EntityID: "theirs", Type: "placed", TenantID: "globex"})
	gone, err := host.NewReporter(t.Context(), s.feed, feed.Identity{Name: "old-export"})
	feedkit.Must(t, err)
	gone.Report(host.Progress{Checkpoint: 1})
	gone.Leave()

	s.visit(b, "acme", "events")
	b.Until(`find("td", "ours") && !find("td", "theirs") && location.pathname === "/admin/feed/" && !find("button", "Sign out")`)
	s.visit(b, "viewer", "consumers")
	b.Until(`find("td", "old-export") && find("header", "read only") && !find("main button, th[aria-label=Actions]")`)

	s.visit(b, "ada", "events")
	b.Press("nav a", "Consumers")
	b.Press("td button", "Forget")
	b.See("dialog", "old-export")
	b.Back()
	b.Until(`find("h1", "Events") && !find("dialog")`)
	b.Press("nav a", "Consumers")
	b.Press("td button", "Forget")
	b.Press("dialog button", "Forget")
	b.See("main", "No consumer has reported yet")

	s.visit(b.Window(t), "nobody", "")
	b.See("main", "sign in to the shop")
}

func signOutStays(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	s.visit(b, "", "")
	b.Enter("token", "viewer")
	b.See("header", "healthy", "Sign out")
	working := *s.behind.Load()
	s.answer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/v1/") {
			panic(http.ErrAbortHandler)
		}
		working.ServeHTTP(w, r)
	}))
	b.See("#offline", "the server cannot be reached")
	b.See("header", "unknown", "Sign out")
	b.Screenshot("offline")
	b.Do(chromedp.Reload())
	b.Press("header button", "Sign out")
	b.Until(`sessionStorage.length === 0 && find("header", "unknown") && !find("header button")`)
}
