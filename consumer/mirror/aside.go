package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// rejecter blames the first row that a table rejects, or sets each aside if the batch allows that.
func (s *Sink) rejecter(b consumer.Batch) rejecter {
	var last time.Time
	return func(ctx context.Context, tx sqldb.Querier, rejected []rejection) error {
		for _, r := range rejected {
			e, found := s.producer(r.entityType).lastEvent(ctx, r.id, s.filter.Tenants)
			if !found {
				// A fill reads rows that have no event. Their dead letters differ in their times.
				last = slices.MaxFunc([]time.Time{time.Now().Truncate(time.Microsecond), last.Add(time.Microsecond)}, time.Time.Compare)
				e = consumer.Event{ID: max(b.To.ID, 1), Type: "snapshot", EntityType: r.entityType, EntityID: r.id, Time: last.UTC()}
			}
			blamed := &consumer.EventError{Event: e, Err: r.err}
			if b.SetAside == nil {
				return blamed
			}
			if err := b.SetAside(ctx, tx, blamed); err != nil {
				return err
			}
		}
		return nil
	}
}

// applyAside is for events out of their turn: a Replay, or a dead letter. The running mirror may have
// written newer rows than theirs, so they are read again while it is held up.
func (s *Sink) applyAside(ctx context.Context, b consumer.Batch) error {
	byType := map[string][]consumer.Event{}
	for _, e := range b.Events {
		byType[e.EntityType] = append(byType[e.EntityType], e)
	}
	types := slices.Sorted(maps.Keys(byType))
	feed, err := describeFeed(ctx, s.conn, types)
	if err != nil {
		return err
	}
	if s.named() && typeIn(feed, s.config.Type).GetTracking() == nil {
		return s.states.apply(ctx, b)
	}
	return s.db.write(ctx, func(tx sqldb.Querier) error {
		if err := s.lockCheckpoint(ctx, tx); err != nil {
			return err
		}
		for _, name := range types {
			r, err := s.openRows(ctx, tx, feed, name)
			if err == nil && r != nil {
				err = r.rewrite(ctx, tx, byType[name])
			}
			if err != nil {
				return err
			}
		}
		return s.store.Commit(ctx, tx, b)
	})
}

// rowReader reads a type's rows for its table, beside the mirror's subscription.
type rowReader struct {
	*Sink
	entityType string
	feedID     int64
	table      *target
	format     *pb.RowFormat
	// record is the zero value for a named table that the mirror has not filled.
	record record
	// layout is that of the last rows read.
	layout *layout
}

// openRows returns nil for a type that is not tracked, or that has no table.
func (s *Sink) openRows(ctx context.Context, tx sqldb.Querier, feed *pb.DescribeResponse, entityType string) (*rowReader, error) {
	tracking := typeIn(feed, entityType).GetTracking()
	r := &rowReader{Sink: s, entityType: entityType, feedID: feed.GetFeedId(), format: &pb.RowFormat{Database: s.db.Name()}}
	var err error
	r.record, err = s.db.findRecord(ctx, tx, s.name, entityType)
	name := r.record.name()
	if err == nil && s.named() {
		name, err = s.db.locateNamed(ctx, tx, s.config.Table)
	}
	if err != nil || tracking == nil || name.name == "" {
		return nil, err
	}
	r.table, err = s.db.describe(ctx, tx, name)
	if err != nil || len(r.table.columns) == 0 {
		return nil, err
	}
	if s.named() {
		r.format = r.table.formatFor(tracking.GetTable())
	}
	return r, r.table.checkNotOrigin(ctx, tx, entityType, r.feedID)
}

func (r *rowReader) read(ctx context.Context, ids []string, token string) (*pb.ReadRowsResponse, error) {
	return r.producer(r.entityType).readRows(ctx, &pb.ReadRowsRequest{TenantIds: r.filter.Tenants, Format: r.format, EntityIds: ids, PageToken: token})
}

// shows says that the table has been given rows of a generation, and waits for no others.
func (r *record) shows(generation string) bool { return r.Generation == generation && !r.replacing() }

// fit sets the layout for a shape.
func (r *rowReader) fit(ctx context.Context, tx sqldb.Querier, shape *pb.Table) (err error) {
	if r.layout == nil || r.layout.shape.GetGeneration() != shape.GetGeneration() {
		r.layout, err = r.table.fit(ctx, tx, shape)
	}
	return err
}

// rewrite writes the present rows of the events' entities.
func (r *rowReader) rewrite(ctx context.Context, tx sqldb.Querier, events []consumer.Event) error {
	first := map[string]consumer.Event{}
	for _, e := range slices.Backward(events) {
		first[e.EntityID] = e
	}
	blame := func(_ context.Context, _ sqldb.Querier, rejected []rejection) error {
		if len(rejected) == 0 {
			return nil
		}
		e, asked := first[rejected[0].id]
		if !asked { // It has an equal key in another spelling.
			return rejected[0]
		}
		return consumer.Blame(e, rejected[0].err)
	}
	for ids := slices.Sorted(maps.Keys(first)); len(ids) > 0; {
		response, err := r.read(ctx, ids[:min(len(ids), idsPerCall)], "")
		if err != nil {
			return err
		}
		if response.GetAnswered() < 1 {
			return errors.New("the producer answered none of the entities that it was asked for")
		}
		if !r.named() && !r.record.shows(response.GetTable().GetGeneration()) {
			return nil // A fill will bring these rows with all the others.
		}
		if err := r.fit(ctx, tx, response.GetTable()); err != nil {
			return err
		}
		if err := r.layout.publishFew(ctx, tx, []*pb.Rows{response.GetRows()}, blame); err != nil {
			return err
		}
		ids = ids[min(len(ids), int(response.GetAnswered())):]
	}
	return nil
}
