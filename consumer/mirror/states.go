package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// stateWriter fills a named table from the events of a type that is not tracked, whose states come from a
// resolver or from payloads. Such a type has no rows to list, so a resync is a replay that removes nothing.
type stateWriter struct {
	*Sink
	// table is nil until it is needed, and again after a failure, which a changed table may be the cause of.
	table *target
	// listed says that the producer knows the type.
	listed bool
	// visibleTenants are those of the mirror's token, or none if it sees all.
	visibleTenants []string
	// scope is the one that this Run has recorded.
	scope string
}

func (w *stateWriter) source() producer { return w.producer(w.config.Type) }

// apply writes each entity of the batch once, and moves the checkpoint, in one transaction.
func (w *stateWriter) apply(ctx context.Context, b consumer.Batch) error {
	known := w.table != nil
	err := w.try(ctx, b)
	if err != nil && known && !errors.Is(err, consumer.ErrMoved) {
		w.table = nil
		err = w.try(ctx, b)
	}
	if blamed, ok := errors.AsType[*consumer.EventError](err); ok {
		return w.blocked(ctx, b, blamed)
	}
	return err
}

func (w *stateWriter) try(ctx context.Context, b consumer.Batch) error {
	if err := w.renew(ctx, b); err != nil {
		return err
	}
	if !b.To.Valid {
		return w.db.write(ctx, func(tx sqldb.Querier) error { return w.writeAside(ctx, tx, b) })
	}
	if err := w.keepScope(ctx); err != nil || len(b.Events) == 0 && b.To == b.From {
		return err
	}
	c, err := w.changes(ctx, b.Events)
	if err != nil {
		return err
	}
	return w.db.write(ctx, func(tx sqldb.Querier) error {
		// First, because this lock is what keeps copies of the mirror apart.
		if err := w.store.Commit(ctx, tx, b); err != nil {
			return err
		}
		if err := w.moveCut(ctx, tx, b.To); err != nil {
			return err
		}
		return w.write(ctx, tx, b.Events, c)
	})
}

// moveCut keeps [consumer.Store.Wait] informed if the type was once tracked, since it then goes by the last cut.
func (w *stateWriter) moveCut(ctx context.Context, tx sqldb.Querier, to consumer.Checkpoint) error {
	const move = `update ` + statesTable + ` set cut_id = $1, cut_cursor = $2 where consumer = $3`
	_, err := tx.ExecContext(ctx, w.db.Q(move), to.ID, to.Cursor, w.name)
	return err
}

// writeAside reads the states again while the running mirror is held up.
func (w *stateWriter) writeAside(ctx context.Context, tx sqldb.Querier, b consumer.Batch) error {
	if err := w.lockCheckpoint(ctx, tx); err != nil {
		return err
	}
	events, err := w.source().refresh(ctx, b.Events, w.filter.Tenants)
	if err != nil {
		return err
	}
	if b.Replay == "" && len(events) < len(b.Events) {
		return consumer.Blame(b.Events[0], errors.New("the feed has no event of this entity any more, so its current state cannot be read"))
	}
	c, err := w.changes(ctx, events)
	if err == nil {
		err = w.write(ctx, tx, events, c)
	}
	if err != nil {
		return err
	}
	return w.store.Commit(ctx, tx, b)
}

// write blames a rejection on an event that is alone, as the loop sends them after a failure.
func (w *stateWriter) write(ctx context.Context, tx sqldb.Querier, events []consumer.Event, c changes) error {
	if len(c.found)+len(c.gone) == 0 {
		return nil
	}
	var blame rejecter
	if len(events) == 1 {
		blame = func(_ context.Context, _ sqldb.Querier, rejected []rejection) error {
			if len(rejected) == 0 {
				return nil
			}
			return consumer.Blame(events[0], rejected[0].err)
		}
	}
	p, err := (&layout{target: w.table}).publisher(ctx, tx, blame)
	if err != nil {
		return err
	}
	return p.store(ctx, c, nil)
}

var capturedTypes = []string{"created", "updated", "deleted", "snapshot"}

// renew describes the table if it must, and returns ErrMoved once the type is tracked, so that the next
// subscription is to its rows.
func (w *stateWriter) renew(ctx context.Context, b consumer.Batch) error {
	captured := func(e consumer.Event) bool { return slices.Contains(capturedTypes, e.Type) }
	if w.table == nil || b.Opening || !w.listed || slices.ContainsFunc(b.Events, captured) {
		feed, err := describeFeed(ctx, w.conn, []string{w.config.Type})
		if err != nil {
			return err
		}
		described := typeIn(feed, w.config.Type)
		if described.GetTracking() != nil && b.To.Valid {
			return consumer.ErrMoved
		}
		if described.GetTracking() != nil {
			return errors.New("the type has just been tracked")
		}
		w.listed = described != nil
		w.visibleTenants = feed.GetTenantIds()
	}
	if w.table != nil && !b.Opening {
		return nil
	}
	t, err := w.db.describeNamed(ctx, w.config.Table)
	if err != nil {
		return err
	}
	var obstacles []obstacle
	err = w.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		obstacles, err = w.db.obstacles(ctx, tx, t.tableName)
		return err
	})
	if err != nil {
		return err
	}
	if len(t.key) == 0 {
		obstacles = append(obstacles, obstacle{what: "has no primary key"})
	}
	if len(obstacles) > 0 {
		return t.refusal(w.config.Type, obstacles)
	}
	w.table = t
	return nil
}

// scope decides which entities the mirror has and what an id means. Its JSON form is stored.
type scope struct {
	Key []string `json:"key"`
	// Tenants is empty for all.
	Tenants []string `json:"tenants,omitempty"`
}

// keepScope records the scope. If the checkpoint was reached under another, it moves that to the start of the
// feed and returns ErrMoved.
func (w *stateWriter) keepScope(ctx context.Context) error {
	tenants := w.filter.Tenants
	if len(tenants) == 0 {
		tenants = w.visibleTenants
	}
	text, _ := json.Marshal(scope{Key: names(w.table.key), Tenants: slices.Compact(slices.Sorted(slices.Values(tenants)))}) // strings cannot fail
	now := string(text)
	if now == w.scope {
		return nil
	}
	var restart bool
	err := w.db.Write(ctx, func(tx sqldb.Querier) error {
		was, err := sqldb.Column[string](ctx, tx, w.db.Q(`select scope from outfeed.mirror_scopes where consumer = $1`), w.name)
		restart = len(was) > 0 && was[0] != now
		if err == nil && restart {
			_, err = tx.ExecContext(ctx, w.db.Q(`update outfeed.checkpoints set event_id = 0, cursor = '' where consumer = $1`), w.name)
		}
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, w.db.Q(`insert into outfeed.mirror_scopes (consumer, scope) values ($1, $2)
			on conflict (consumer) do update set scope = excluded.scope`), w.name, now)
		return err
	})
	if err != nil {
		return err
	}
	w.scope = now
	if restart {
		w.log.WarnContext(ctx, "resyncing, since the table's key or the tenants have changed", "scope", now)
		return consumer.ErrMoved
	}
	return nil
}

// changes reduces events to the last word on each entity.
func (w *stateWriter) changes(ctx context.Context, events []consumer.Event) (c changes, err error) {
	// A resolver may look only in the tenant that an event names, and else call the entity gone.
	doubtful := map[string]bool{}
	for i := range events {
		if events[i].State.Status == consumer.StateGone {
			doubtful[events[i].EntityID] = true
		}
	}
	homes, err := w.source().homes(ctx, slices.Collect(maps.Keys(doubtful)), w.filter.Tenants)
	if err != nil {
		return c, err
	}
	decided := make(map[string]bool, len(events))
	for i := range slices.Backward(events) {
		e := &events[i]
		home, exists := homes[e.EntityID]
		switch {
		case decided[e.EntityID]:
		case e.State.Status != consumer.StateGone:
			r, unfit := w.row(e.EntityID, e.State)
			if unfit != nil {
				err = consumer.Blame(*e, unfit) // ends as the earliest
			}
			c.found = append(c.found, r)
			decided[e.EntityID] = true
		case !exists || home == e.TenantID:
			c.gone = append(c.gone, w.table.keyRows([]string{e.EntityID})...)
			decided[e.EntityID] = true
		}
	}
	slices.Reverse(c.found) // rising keys are what an index takes fastest
	return c, err
}

// row returns an entity's row, or an unfit error.
func (w *stateWriter) row(id string, state consumer.State) (row, error) {
	t := w.table
	r, err := t.keyRow(id)
	object := gjson.ParseBytes(state.JSON)
	switch {
	case err != nil:
		return r, err
	case state.Status == consumer.StateTooLarge:
		return r, unfitf("its state exceeds the producer's limit on size or depth")
	case state.Status == consumer.StateUnreadable:
		return r, unfitf("the producer cannot read one of its values")
	case state.Status == consumer.StateNone:
		return r, unfitf("the producer has no state for this type: it must track a table or have a resolver")
	case state.Status != consumer.StateFound:
		return r, unfitf("the producer did not send its state")
	case !object.IsObject():
		return r, unfitf("its state is not a JSON object")
	}
	// Nothing lists the fields of such a type, so one that is left out has been cleared.
	values := slices.Repeat([]gjson.Result{{Raw: "null"}}, len(t.columns))
	for name, value := range object.ForEach {
		c := t.byName[name.Str]
		if c == nil {
			return r, unfitf("table %q lacks the column %.100q", t, name.Str)
		}
		values[c.index] = value
	}
	r.filled = slices.Clone(r.filled)
	for _, c := range t.columns {
		if c.isKey() || c.generated {
			continue
		}
		r.filled[c.index] = 1
		r.values[c.index], err = w.db.fromJSON(c, values[c.index])
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

var errTrial = errors.New("only a trial")

// blocked returns the answer to an event that the table cannot take.
func (w *stateWriter) blocked(ctx context.Context, b consumer.Batch, blamed *consumer.EventError) error {
	e := blamed.Event
	if !b.To.Valid || e.State.Status == consumer.StateGone {
		return blamed
	}
	// A retry brings the same state again. If the producer has mended it, ErrMoved has it read anew.
	now, err := w.source().stateAt(ctx, e, w.filter.Tenants)
	switch {
	case err != nil:
		return blamed
	case now.Status == consumer.StateEventNotFound, now.Status == consumer.StateGone, w.source().replaced(ctx, e):
		return consumer.ErrMoved
	}
	r, err := w.row(e.EntityID, now)
	if err != nil || string(now.JSON) == string(e.State.JSON) {
		return blamed
	}
	err = w.db.write(ctx, func(tx sqldb.Querier) error {
		return errors.Join(w.table.write(ctx, tx, changes{found: []row{r}}), errTrial)
	})
	if errors.Is(err, errTrial) && !w.db.rejected(err) {
		return consumer.ErrMoved
	}
	return blamed
}
