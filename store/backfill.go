package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// BackfillStatus says how far a type's backfill has come.
type BackfillStatus string

// The statuses.
const (
	// BackfillOff means that rows older than the triggers may have no event.
	BackfillOff BackfillStatus = "off"
	// BackfillRunning includes a backfill that was interrupted, or that no process has taken up yet.
	BackfillRunning  BackfillStatus = "running"
	BackfillFinished BackfillStatus = "finished"
)

// Backfill is the progress of the snapshot events for a table's existing rows.
type Backfill struct {
	Status BackfillStatus
	// Rows counts the snapshot events so far.
	Rows int64
	// FinishedAt is the head when it finished: a replay that reaches this id has seen every row.
	FinishedAt int64

	step       int64
	checkUntil int64 // -1 before the first step
	checked    int64
	lastKey    string
	// partitions lists, as JSON, the OIDs of those that it reads. If it is empty, it reads the whole table.
	partitions string
}

// One step's bounds. Numbering, and on SQLite every writer, waits while it runs.
const (
	backfillRows  = 1000
	backfillBytes = 4 << 20
)

// capturedTypes are the event types that say whether a row exists.
var capturedTypes = []string{"created", "updated", "deleted", "snapshot"}

func (s *Store) readTracked(ctx context.Context, q sqldb.Querier, entityType string) (Track, error) {
	t, err := s.readTrack(ctx, q, entityType)
	if err == nil && (t.Table == nil || t.Type != entityType) {
		return t, fault.ErrNotTracked.New("no table is tracked as %q", entityType)
	}
	return t, err
}

// BackfillStep takes the next step of a type's backfill if one is running, and returns the type as it
// was before. A step commits with its progress, and any number of processes may take steps at once.
// tip is the caller's last pass, or zero, and is replaced. It can return ErrBusy.
//
// Tombstones come first and snapshots second, so that a row which moved to another tenant is deleted
// before it is announced.
func (s *Store) BackfillStep(ctx context.Context, entityType string, tip *Tip) (t Track, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		t, err = s.readTracked(ctx, s.db.Pool, entityType)
		return err
	})
	if err != nil || t.Backfill.Status != BackfillRunning {
		return t, err
	}
	switch b := t.Backfill; {
	case b.checkUntil < 0:
		err = s.boundCheck(ctx, t, tip)
	case b.checked < b.checkUntil:
		err = s.checkVanished(ctx, t, tip)
	default:
		err = s.tracks().writeSnapshots(ctx, t, tip)
	}
	err = s.tracks().explain(err)
	if err != nil && t.Table.Unjudged(ctx, s.db.Pool) {
		return t, ErrBusy
	}
	if err != nil && !errors.Is(err, ErrBusy) {
		if _, problem := t.Table.Refresh(ctx, s.db.Pool); errors.Is(problem, table.ErrInvalid) {
			err = problem
		}
		err = fmt.Errorf("backfilling type %q: %w", entityType, err)
	}
	return t, err
}

// boundCheck fixes which events to check. Later ones were captured while the triggers worked.
func (s *Store) boundCheck(ctx context.Context, t Track, tip *Tip) error {
	now, err := s.Pass(ctx, *tip)
	if err != nil {
		return err
	}
	*tip = now
	return s.db.Write(ctx, func(tx sqldb.Querier) error {
		const bound = `update outfeed.tracks set step = $3, check_until = coalesce((select max(id) from outfeed.events where entity_type = $1), 0)
			where entity_type = $1 and step = $2`
		_, err := tx.ExecContext(ctx, s.db.Q(bound), t.Type, t.Backfill.step, rand.Int64())
		return err
	})
}

// laterEvents selects, as n, the events that follow e and are about its entity. The inner query keeps
// the planner on the index of entities.
func (s *Store) laterEvents() string {
	return s.db.Q(`select 1 from (select * from outfeed.events n where ` + s.tracks().followingSQL() +
		`) n where n.entity_type = e.entity_type and n.entity_id = e.entity_id and n.tenant_id = e.tenant_id`)
}

// checkVanished checks the next events: an entity whose last one is no tombstone must still have its row.
func (s *Store) checkVanished(ctx context.Context, t Track, tip *Tip) error {
	type event struct {
		Event
		last bool
	}
	query := s.db.Q(`select e.id, e.entity_id, e.tenant_id, e.event_type, not exists (` + s.laterEvents() + ` and n.id <= $3 limit 1 offset 0)
		from (select * from outfeed.events where entity_type = $1 and id > $2 and id <= $3 order by id limit $4) e order by e.id`)
	var events []event
	err := sqldb.WhileBusy(ctx, func() (err error) {
		events, err = sqldb.All(ctx, s.db.Pool, func(e *event) []any { return []any{&e.ID, &e.EntityID, &e.TenantID, &e.Type, &e.last} },
			query, t.Type, t.Backfill.checked, t.Backfill.checkUntil, backfillRows)
		return err
	})
	if err != nil {
		return err
	}
	checked := t.Backfill.checkUntil
	if len(events) == backfillRows {
		checked = events[len(events)-1].ID
	}
	events = slices.DeleteFunc(events, func(e event) bool { return !e.last || e.Type == "deleted" })
	ids := make([]string, len(events))
	for i, e := range events {
		ids[i] = e.EntityID
	}
	rows, err := t.Table.Lookup(ctx, s.db.Pool, ids, 0)
	if errors.Is(err, table.ErrLocked) {
		return ErrBusy
	}
	if err != nil {
		return err
	}
	tenants := make(map[string]string, len(rows))
	for _, row := range rows {
		tenants[row.ID] = row.Tenant
	}
	var vanished []int64
	for _, e := range events {
		// An event appended by hand may have left out the tenant, which is no sign that the row moved.
		namesTenant := slices.Contains(capturedTypes, e.Type) || e.TenantID != "" && t.Table.Tenant.Name != ""
		if tenant, exists := tenants[e.EntityID]; !exists || tenant != e.TenantID && namesTenant {
			vanished = append(vanished, e.ID)
		}
	}
	return s.tracks().writeTombstones(ctx, t, tip, vanished, checked)
}

// nextRows is the page that a type's next snapshots come from.
func nextRows(t Track) table.Page {
	page := table.Page{After: t.Backfill.lastKey, Rows: backfillRows, Bytes: backfillBytes, Dead: true}
	page.Partial = t.Backfill.partitions == "[]"
	if t.History {
		page.MaxState = MaxPayloadBytes
	}
	return page
}

func joinIDs(ids []int64) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.FormatInt(id, 10)
	}
	return strings.Join(texts, ", ")
}
