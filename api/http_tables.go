package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/state/table"
)

// backfillPatience is how long the start of a backfill waits for the host's locks.
const backfillPatience = 10 * time.Second

type tablesJSON struct {
	Tables []tableJSON `json:"tables"`
	// Complete says that private tables and columns are named too.
	Complete bool `json:"complete"`
	// MayBackfill says that the caller may start the backfill of a type that it sees.
	MayBackfill bool `json:"may_backfill"`
}

type tableJSON struct {
	Name     string        `json:"name"`
	Types    []trackedJSON `json:"types"`
	Private  []string      `json:"private,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
}

type trackedJSON struct {
	Name         string   `json:"name"`
	Pattern      string   `json:"pattern,omitempty"`
	Key          []string `json:"key"`
	Columns      []string `json:"columns"`
	Tenant       string   `json:"tenant,omitempty"`
	SoftDelete   string   `json:"soft_delete,omitempty"`
	Where        string   `json:"where,omitempty"`
	Changes      bool     `json:"changes"`
	History      bool     `json:"history"`
	Problem      string   `json:"problem,omitempty"`
	Disagreement string   `json:"disagreement,omitempty"`
	Backfill     string   `json:"backfill"`
	BackfillRows int64    `json:"backfill_rows,omitempty"`
}

func listTables(w http.ResponseWriter, r *http.Request, a access) error {
	if err := readQuery(r).done(); err != nil {
		return err
	}
	tables, err := a.tables(r.Context())
	if err != nil {
		return err
	}
	answer := tablesJSON{Tables: []tableJSON{}, Complete: a.seesPrivate(), MayBackfill: a.mayBackfill() == nil}
	for _, t := range tables {
		j := tableJSON{Name: t.Name, Types: []trackedJSON{}, Private: t.Private, Warnings: t.Warnings}
		for _, tracked := range t.Types {
			j.Types = append(j.Types, newTrackedJSON(tracked))
		}
		answer.Tables = append(answer.Tables, j)
	}
	return writeJSON(w, answer)
}

func newTrackedJSON(t feed.Tracking) trackedJSON {
	return trackedJSON{
		Name: t.Type, Pattern: t.Pattern, Key: append([]string{}, t.Key...), Columns: append([]string{}, t.Columns...),
		Tenant: t.Tenant, SoftDelete: t.SoftDelete, Where: t.Where, Changes: t.Changes, History: t.History,
		Problem: t.Problem, Disagreement: t.Disagreement, Backfill: string(t.Backfill.Status), BackfillRows: t.Backfill.Rows,
	}
}

func startBackfill(q *query, a access) (changeJSON, error) {
	entityType := q.required("type")
	if err := q.done(); err != nil {
		return changeJSON{}, err
	}
	ctx, cancel := context.WithTimeout(q.request.Context(), backfillPatience)
	defer cancel()
	err := a.startBackfill(ctx, entityType)
	switch {
	case errors.Is(err, table.ErrInvalid):
		err = problem.New(http.StatusConflict, "TABLE_PROBLEM", "%v", err)
	case err != nil && ctx.Err() != nil:
		err = problem.New(http.StatusServiceUnavailable, "TABLE_BUSY", "the table was not free within %s; a transaction may hold a lock on it", backfillPatience)
	}
	return changeJSON{}, err
}
