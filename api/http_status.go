package api

import (
	"math"
	"net/http"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/status"
)

// The routes by which an operator looks.

type statusJSON struct {
	status.Status
	// Admin says that the caller may make changes.
	Admin bool `json:"admin"`
}

func getStatus(w http.ResponseWriter, r *http.Request, a access) error {
	if err := readQuery(r).done(); err != nil {
		return err
	}
	s, err := a.status(r.Context(), status.DefaultLimits)
	if err != nil {
		return err
	}
	return writeJSON(w, statusJSON{s, a.mayChange() == nil})
}

type ratesJSON struct {
	Start       time.Time          `json:"start"`
	End         time.Time          `json:"end"`
	StepSeconds float64            `json:"step_seconds"`
	Events      map[string][]int64 `json:"events"`
	Estimated   bool               `json:"estimated"`
}

func getRates(w http.ResponseWriter, r *http.Request, a access) error {
	q := readQuery(r)
	minutes := q.number("minutes", 5, 1, 7*24*60)
	if err := q.done(); err != nil {
		return err
	}
	rates, err := a.rates(r.Context(), time.Duration(minutes)*time.Minute)
	if err != nil {
		return err
	}
	return writeJSON(w, ratesJSON{rates.Start, rates.End, rates.Step.Seconds(), rates.Events, rates.Estimated})
}

type historyJSON struct {
	Events []eventJSON `json:"events"`
	Next   int64       `json:"next,omitempty"`
}

func listHistory(w http.ResponseWriter, r *http.Request, a access) error {
	q := readQuery(r)
	query := feed.HistoryQuery{
		Filter: q.filter(),
		Since:  q.instant("since"), Until: q.instant("until"),
		Before: q.number("before", 0, 1, math.MaxInt64), Limit: int(q.number("limit", 50, 1, 1000)),
		TransactionID: q.number("transaction", 0, 1, math.MaxInt64),
	}
	if !query.Until.IsZero() && query.Until.Before(query.Since) {
		q.refuse("until", "is before since")
	}
	if err := q.done(); err != nil {
		return err
	}
	page, err := a.history(r.Context(), query)
	if err != nil {
		return err
	}
	return writeJSON(w, historyJSON{batchJSON(feed.Batch{Events: page.Events}), page.Next})
}

func getEvent(w http.ResponseWriter, r *http.Request, a access) error {
	q := readQuery(r)
	id := q.pathID("id")
	if err := q.done(); err != nil {
		return err
	}
	e, found, err := a.event(r.Context(), id)
	if err != nil {
		return err
	} else if !found {
		return problem.New(http.StatusNotFound, "EVENT_NOT_FOUND", "there is no event %d", id)
	}
	return writeJSON(w, newEventJSON(e, true))
}

type lettersJSON struct {
	DeadLetters []letterJSON `json:"dead_letters"`
	Next        int64        `json:"next,omitempty"`
	// Count and Latest stand for the letters of all pages.
	Count  int64     `json:"count"`
	Latest time.Time `json:"latest,omitzero"`
}

type letterJSON struct {
	Event    eventJSON `json:"event"`
	Error    string    `json:"error"`
	Attempts int       `json:"attempts"`
	FailedAt time.Time `json:"failed_at"`
	Retry    bool      `json:"retry"`
}

func listDeadLetters(w http.ResponseWriter, r *http.Request, a access) error {
	const pageLetters = 25 // each is read with its payload
	q := readQuery(r)
	name, after := q.required("consumer"), q.number("after", 0, 0, math.MaxInt64)
	connectors, err := admit(q, a)
	if err != nil {
		return err
	}
	letters, seen, err := connectors.DeadLetters(r.Context(), name, after, pageLetters)
	if err != nil {
		return err
	}
	page := lettersJSON{DeadLetters: []letterJSON{}, Count: seen.Count, Latest: seen.Latest}
	for _, l := range letters {
		e := feed.Event{ID: l.EventID, Time: l.Time, EntityType: l.EntityType, EntityID: l.EntityID, Type: l.EventType, TenantID: l.TenantID}
		page.DeadLetters = append(page.DeadLetters, letterJSON{newEventJSON(e, false), l.Error, l.Attempts, l.FailedAt, l.Retry})
	}
	if len(letters) >= pageLetters {
		page.Next = letters[len(letters)-1].EventID
	}
	return writeJSON(w, page)
}
