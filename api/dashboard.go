package api

import (
	"embed"
	"net/http"
	"path"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/outfeed/outfeed/internal/problem"
)

// The dashboard's files hold no data, so they need no token. The page asks for one.
//
//go:embed dashboard/index.html dashboard/assets
var dashboard embed.FS

// With Trusted Types and no policy, a script cannot turn any string into markup.
const dashboardPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// The system's own table can map .js to a type that browsers will not run.
var dashboardTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

func dashboardPage(w http.ResponseWriter, r *http.Request) {
	// The page's addresses are relative, so its own must end in a slash. Only RequestURI still has the prefix.
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); asked != "" && !strings.HasSuffix(asked, "/") {
		w.Header().Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusFound)
		return
	}
	serveDashboard(w, r, "index.html")
}

func dashboardAsset(w http.ResponseWriter, r *http.Request) {
	serveDashboard(w, r, "assets/"+chi.URLParam(r, "file"))
}

func serveDashboard(w http.ResponseWriter, r *http.Request, name string) {
	content, err := dashboard.ReadFile("dashboard/" + name)
	if err != nil {
		problem.NoRoute(w, r)
		return
	}
	h := w.Header()
	h.Set("Content-Type", dashboardTypes[path.Ext(name)])
	h.Set("Content-Security-Policy", dashboardPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-cache")
	_ = send(w, content)
}
