package api

import (
	"cmp"
	"errors"
	"math"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/status"
)

// mountOperator adds the dashboard and its routes.
func mountOperator(r chi.Router, g gate) {
	r.Get("/", dashboardPage)
	r.Get("/assets/{file}", dashboardAsset)
	r.Get("/v1/status", g.route(getStatus))
	r.Get("/v1/rates", g.route(getRates))
	r.Get("/v1/history", g.route(listHistory))
	r.Get("/v1/events/{id}", g.route(getEvent))
	r.Get("/v1/tables", g.route(listTables))
	r.Post("/v1/tables/backfill", g.change(startBackfill))
	r.Get("/v1/dead-letters", g.route(listDeadLetters))
	r.Post("/v1/dead-letters/retry", g.change(retryDeadLetters))
	r.Post("/v1/dead-letters/drop", g.change(dropDeadLetters))
	r.Post("/v1/consumers/forget", g.change(forgetConsumer))
	r.Post("/v1/sinks/replay", g.change(replaySink))
	r.Post("/v1/sinks/cancel-replay", g.change(cancelReplay))
	r.Post("/v1/sinks/rewind", g.change(rewindSink))
}

type changeJSON struct {
	// DeadLetters counts those changed, and Checkpoint is a sink's new one.
	DeadLetters *int64 `json:"dead_letters,omitempty"`
	Checkpoint  *int64 `json:"checkpoint,omitempty"`
}

// change is route for a request that changes something. A browser sends a host's cookies, and reaches a
// server without tokens, on behalf of any site, so the request must come from this one.
func (g gate) change(apply func(*query, access) (changeJSON, error)) http.HandlerFunc {
	origins := http.NewCrossOriginProtection()
	return g.route(func(w http.ResponseWriter, r *http.Request, a access) error {
		if origins.Check(r) != nil {
			return problem.New(http.StatusForbidden, "CROSS_SITE", "a page of another site may not make changes")
		}
		if err := a.mayChange(); err != nil {
			return err
		}
		q := readQuery(r)
		if r.ContentLength != 0 {
			q.refuse("body", "must be empty; this route takes its parameters in the query")
		}
		result, err := apply(q, a)
		if err != nil {
			return err
		}
		host.Logger(g.feed).InfoContext(r.Context(), "an operator made a change", "by", a.scope.Name, "path", r.URL.Path, "query", r.URL.RawQuery)
		return writeJSON(w, result)
	})
}

// admit checks a request that needs the connectors, and returns them.
func admit(q *query, a access) (Connectors, error) {
	err := cmp.Or(a.mayOperate(), q.done())
	if err == nil && a.connectors == nil {
		return nil, problem.New(http.StatusNotFound, "NO_CONNECTORS", "this feed is embedded in a service, which runs no sinks and shows no dead letters")
	}
	return a.connectors, err
}

func forgetConsumer(q *query, a access) (changeJSON, error) {
	name, owner := q.required("name"), q.text("owner")
	if err := q.done(); err != nil {
		return changeJSON{}, err
	}
	found, err := a.forget(q.request.Context(), owner, name)
	switch {
	case errors.Is(err, feed.ErrConsumerRunning):
		err = problem.New(http.StatusConflict, "CONSUMER_RUNNING", "%v", err)
	case err == nil && !found:
		err = problem.New(http.StatusNotFound, "NO_SUCH_CONSUMER", "there is no consumer %.64q of token %.64q", name, owner)
	}
	return changeJSON{}, err
}

// readLetters reads which dead letters to change. The id is 0 for all.
func readLetters(q *query) (consumer string, id int64) {
	consumer, id = q.required("consumer"), q.number("id", 0, 1, math.MaxInt64)
	if q.flag("all", false) == (id > 0) {
		q.refuse("id", "or all=true is needed, and not both")
	}
	return consumer, id
}

func retryDeadLetters(q *query, a access) (changeJSON, error) {
	consumer, id := readLetters(q)
	connectors, err := admit(q, a)
	if err != nil {
		return changeJSON{}, err
	}
	n, err := connectors.ChangeDeadLetters(q.request.Context(), consumer, id, false)
	return changeJSON{DeadLetters: &n}, err
}

func dropDeadLetters(q *query, a access) (changeJSON, error) {
	consumer, id := readLetters(q)
	seen := status.SeenLetters{Count: q.number("count", 0, 1, math.MaxInt64), Latest: q.instant("latest")}
	// An empty value is what a script's unset variable gives, and must not widen the drop.
	limited := q.values.Has("count") || q.values.Has("latest")
	if limited && (id > 0 || seen.Count == 0 || seen.Latest.IsZero()) {
		q.refuse("count", "and latest go together, and with all=true")
	}
	connectors, err := admit(q, a)
	if err != nil {
		return changeJSON{}, err
	}
	var n int64
	if limited {
		n, err = connectors.DropSeenLetters(q.request.Context(), consumer, seen)
	} else {
		n, err = connectors.ChangeDeadLetters(q.request.Context(), consumer, id, true)
	}
	return changeJSON{DeadLetters: &n}, err
}

// readStart has no default, so that a slip cannot send all of history.
func readStart(q *query) status.Start {
	start := status.Start{After: q.number("after", -1, 0, math.MaxInt64), Since: q.instant("since")}
	if start.After >= 0 != start.Since.IsZero() {
		q.refuse("after", "or since is needed, and not both")
	}
	start.After = max(start.After, 0)
	return start
}

func replaySink(q *query, a access) (changeJSON, error) {
	sink, from, until := q.required("sink"), readStart(q), q.number("until", 0, 1, math.MaxInt64)
	if until > 0 && until <= from.After {
		q.refuse("until", "must be above after")
	}
	connectors, err := admit(q, a)
	if err != nil {
		return changeJSON{}, err
	}
	return changeJSON{}, connectors.Replay(q.request.Context(), sink, from, until)
}

func cancelReplay(q *query, a access) (changeJSON, error) {
	sink := q.required("sink")
	connectors, err := admit(q, a)
	if err != nil {
		return changeJSON{}, err
	}
	return changeJSON{}, connectors.CancelReplay(q.request.Context(), sink)
}

func rewindSink(q *query, a access) (changeJSON, error) {
	sink, to, skip := q.required("sink"), readStart(q), q.flag("skip", false)
	connectors, err := admit(q, a)
	if err != nil {
		return changeJSON{}, err
	}
	_, checkpoint, err := connectors.Rewind(q.request.Context(), sink, to, skip)
	return changeJSON{Checkpoint: &checkpoint}, err
}
