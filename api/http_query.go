package api

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/problem"
)

// query reads a request's parameters. Ask for every one that the route has, then call done, which
// refuses the first bad one and any that was not asked for: a misspelt filter must not widen a read.
type query struct {
	request *http.Request
	values  url.Values
	bare    []string // the names given without "="
	known   []string
	missing []string
	err     error
}

func readQuery(r *http.Request) *query {
	q := &query{request: r, values: url.Values{}}
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		values, err := url.ParseQuery(pair)
		if err != nil {
			name, _, _ := strings.Cut(pair, "=")
			q.refuse(name, "is not percent-encoded: %v", err)
		}
		for name, value := range values {
			q.values[name] = append(q.values[name], value...)
			if !strings.Contains(pair, "=") {
				q.bare = append(q.bare, name)
			}
		}
	}
	return q
}

func (q *query) done() error {
	for _, name := range slices.Sorted(maps.Keys(q.values)) {
		switch {
		case len(q.known) == 0:
			q.refuse(name, "is unknown; this route has no parameters")
		case !slices.Contains(q.known, name):
			q.refuse(name, "is unknown; this route has %s", strings.Join(q.known, ", "))
		}
	}
	for _, name := range q.missing { // last, since it may only be misspelt
		q.refuse(name, "is missing")
	}
	return q.err
}

func (q *query) refuse(name, format string, args ...any) {
	q.fail(fault.ErrInvalid, name, format, args...)
}

func (q *query) fail(kind *fault.Kind, name, format string, args ...any) {
	if q.err == nil {
		p := problem.Of(kind.New("%.64q %s", name, fmt.Sprintf(format, args...)))
		p.Parameter = fmt.Sprintf("%.64s", name)
		q.err = p
	}
}

// list reads a parameter that may be given up to most times. Commas are ordinary characters.
func (q *query) list(name string, most int) []string {
	q.known = append(q.known, name)
	values := q.values[name]
	switch n := len(values); {
	case n > 1 && most == 1:
		q.refuse(name, "is given %d times; give it once", n)
	case n > most:
		q.fail(fault.ErrLimit, name, "is given %d times; the limit is %d", n, most)
	}
	for _, v := range values {
		if !utf8.ValidString(v) || strings.ContainsRune(v, 0) {
			q.refuse(name, "has NUL or invalid UTF-8")
		}
	}
	return values
}

// filter reads the parameters that select events.
func (q *query) filter() feed.Filter {
	f := feed.Filter{
		Types: q.list("type", 256), EventTypes: q.list("event_type", 256), Changed: q.list("changed", 256),
		Tenants: q.list("tenant", 1024), Entities: q.list("entity", 1024),
	}
	if slices.Contains(f.Types, "") || slices.Contains(f.Types, "*") {
		q.refuse("type", `cannot be empty or "*"; to get every type, leave it out`)
	}
	return f
}

// text reads a parameter that is given at most once. An empty one counts as absent.
func (q *query) text(name string) string {
	if values := q.list(name, 1); len(values) > 0 {
		return values[0]
	}
	return ""
}

// required is text for a parameter that must be given.
func (q *query) required(name string) string {
	text := q.text(name)
	if text == "" {
		q.missing = append(q.missing, name)
	}
	return text
}

// number reads a whole number from least to most.
func (q *query) number(name string, absent, least, most int64) int64 {
	return q.parseNumber(name, q.text(name), absent, least, most)
}

func (q *query) parseNumber(name, text string, absent, least, most int64) int64 {
	if text == "" {
		return absent
	}
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err == nil && least <= n && n <= most:
		return n
	case most == math.MaxInt64:
		q.refuse(name, "must be a whole number from %d up, not %.64q", least, text)
	default:
		q.refuse(name, "must be a whole number from %d to %d, not %.64q", least, most, text)
	}
	return absent
}

// pathID reads an event id from the path.
func (q *query) pathID(name string) int64 {
	return q.parseNumber(name, chi.URLParam(q.request, name), 0, 0, math.MaxInt64)
}

// flag reads true or false. The name alone means true, but an empty value, which is what a script's unset
// variable gives, counts as absent: "all=" must not drop every dead letter.
func (q *query) flag(name string, absent bool) bool {
	text := q.text(name)
	if text == "" {
		return absent || slices.Contains(q.bare, name)
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		q.refuse(name, "must be true or false, not %.64q", text)
	}
	return value
}

// instant reads an RFC 3339 time. An absent one is the zero time.
func (q *query) instant(name string) time.Time {
	text := q.text(name)
	if text == "" {
		return time.Time{}
	}
	// The plus of an offset arrives as a space, unless it was escaped.
	t, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+"))
	if err != nil {
		q.refuse(name, "must be a time with a zone, such as 2026-01-31T09:00:00Z, not %.64q", text)
	}
	return t
}
