package feed_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
)

// trackOversized tracks, with history, n rows whose states are too large to keep.
func (r *captureRig) trackOversized(n int) {
	r.Helper()
	r.exec(createItems)
	r.fillItems(n)
	r.ok(r.db.Exec(`update items set name = ?`, strings.Repeat("x", 2_200_000)).Error)
	table := itemsTable()
	table.History = true
	r.track("items", table)
}

func TestStatesThatAreLeftOutCountAsRead(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackOversized(5)
		steps := map[int64]bool{}
		r.ok(r.feed.Backfill(r.Context(), "item", func(done, _ int64) { steps[done] = true }))
		if len(steps) != 4 || !steps[2] || !steps[4] || !steps[5] {
			r.Errorf("the steps ended at %v rows, want 2, 4 and 5", steps)
		}
		events := r.expect("snapshot 1@org1", "snapshot 2@org2", "snapshot 3@org0", "snapshot 4@org1", "snapshot 5@org2")
		for _, e := range events {
			if e.Payload != nil || e.ContentType != "" || e.Metadata["payload_omitted"] != "too_large" {
				r.Errorf("the snapshot is %+v", e)
			}
		}
		r.expectStates(events, "too large", "too large", "too large", "too large", "too large")
		if listed, pages := r.entities(feed.EntityQuery{Type: "item"}); len(listed) != 5 || pages < 5 {
			r.Errorf("%d entities came in %d pages, want a page for each of 5", len(listed), pages)
		}
	})
}

func TestReadsStopAtTheirBytes(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.trackOversized(18)
	var read int
	r.exec(`create sequence reads`)
	r.ok(r.db.Raw(`select count(*) from outfeed.read_rows(
		'select nextval(''public.reads'')::text, '''', ''2200000'', '''' from generate_series(1, 100)', 'pg_catalog', 4194304)`).Scan(&read).Error)
	var computed int
	r.ok(r.db.Raw(`select last_value from reads`).Scan(&computed).Error)
	if read != 2 || computed != 2 {
		t.Errorf("%d rows were computed to return %d, want 2 of each", computed, read)
	}

	var events []feed.Event
	listed, _ := r.entities(feed.EntityQuery{Type: "item"})
	for _, e := range listed {
		events = append(events, feed.Event{EntityType: "item", EntityID: e.ID, TenantID: e.TenantID})
	}
	if _, err := r.feed.States(t.Context(), events); !errors.Is(err, feed.ErrLimit) {
		t.Errorf("the states of 40 MB of rows gave %v, want ErrLimit", err)
	}
}
