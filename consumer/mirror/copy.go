package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// copier applies one subscription to rows. Until the first cut it fills empty tables as their pages arrive.
// All other pages are staged, and a cut publishes them in one transaction.
type copier struct {
	*Sink
	feedID int64
	format *pb.RowFormat
	state  mirrorState
	tables map[string]*copied
	// looked is when all tables were last found to have kept their rows.
	looked time.Time
}

// copied is a type's table.
type copied struct {
	record
	// layout is nil until a table is active, and while its rows are being replaced.
	layout    *layout
	estimated int64
	// occupied says that the mirror has left rows in the table.
	occupied bool
	// unsaved says that the record has changed, and discard that its staged pages are void.
	unsaved, discard bool
}

func (t *copied) suspend() {
	t.discard = t.discard || t.Staged
	t.record.suspend()
	t.layout = nil
	t.occupied = false
	t.unsaved = true
}

// rowSink is the [consumer.Copier] of a Sink.
type rowSink struct{ *Sink }

func (s rowSink) Request(ctx context.Context, feed *pb.DescribeResponse, from consumer.Checkpoint) (*pb.SubscribeRowsRequest, error) {
	if feed.GetFeedId() == 0 { // It has no rows to send, and would call an entity gone that has only changed its tenant.
		return nil, refusef("a mirror cannot follow a producer of release 0.1; upgrade the producer")
	}
	c := &copier{Sink: s.Sink, feedID: feed.GetFeedId(), format: &pb.RowFormat{Database: s.db.Name()}, tables: map[string]*copied{}}
	if s.named() {
		tracking := typeIn(feed, s.config.Type).GetTracking()
		if tracking == nil {
			s.copier = nil
			return nil, s.leaveRows(ctx, from)
		}
		t, err := s.db.describeNamed(ctx, s.config.Table)
		if err != nil {
			return nil, err
		}
		c.format = t.formatFor(tracking.GetTable())
	}
	for _, name := range s.filter.Types {
		if listed := typeIn(feed, name); listed != nil && listed.GetTracking() == nil {
			s.log.WarnContext(ctx, "a type gets no table until the producer tracks it; to copy its payloads, name a table for it", "type", name)
		}
	}
	if err := s.db.read(ctx, func(tx sqldb.Querier) error { return c.load(ctx, tx, from) }); err != nil {
		return nil, err
	}
	c.looked = time.Now()
	s.copier = c
	request := &pb.SubscribeRowsRequest{Format: c.format}
	for _, t := range c.active() {
		held := &pb.HeldTable{EntityType: t.EntityType, Generation: t.Generation}
		if t.Token != "" || t.Filled {
			held.Fill = &pb.FillProgress{Token: t.Token, Done: t.Filled}
		}
		request.Held = append(request.Held, held)
	}
	return request, nil
}

// leaveRows begins a replay if the checkpoint is between cuts, where its cursor has passed rows that are only staged.
func (s rowSink) leaveRows(ctx context.Context, from consumer.Checkpoint) error {
	state, err := s.db.loadState(ctx, s.db.Pool, s.name)
	if err != nil || state.Cursor != from.Cursor || state.Cursor == state.CutCursor {
		return err
	}
	if err := s.store.Save(ctx, consumer.Batch{Consumer: s.name, From: from, To: consumer.Checkpoint{Valid: true}}); err != nil {
		return err
	}
	return consumer.ErrMoved
}

func (s rowSink) Status() consumer.CopyStatus {
	var status consumer.CopyStatus
	if s.copier == nil {
		return status
	}
	status.Phase = consumer.Filling
	if s.copier.state.CutCursor != "" {
		status.AsOf = time.UnixMicro(s.copier.state.AsOf).UTC()
	}
	active, filled := 0, 0
	for _, t := range s.copier.tables {
		if !t.active() {
			continue
		}
		active++
		status.Rows += t.RowsFilled
		if t.Filled {
			filled++
			status.EstimatedRows += t.RowsFilled
		} else {
			status.EstimatedRows += max(t.RowsFilled, t.estimated)
		}
	}
	if active > 0 && filled == active {
		status.Phase = consumer.CatchingUp
	}
	return status
}

// active returns the tables that the producer is sending, by type.
func (c *copier) active() (tables []*copied) {
	for _, name := range slices.Sorted(maps.Keys(c.tables)) {
		if c.tables[name].active() {
			tables = append(tables, c.tables[name])
		}
	}
	return tables
}

// load suspends each table whose rows cannot be trusted, so that the producer fills it again.
func (c *copier) load(ctx context.Context, tx sqldb.Querier, from consumer.Checkpoint) (err error) {
	c.state, err = c.db.loadState(ctx, tx, c.name)
	if err != nil {
		return err
	}
	records, err := c.db.findRecords(ctx, tx, "consumer", c.name)
	if err != nil {
		return err
	}
	var problems []error
	for _, r := range records {
		t := &copied{record: r}
		c.tables[r.EntityType] = t
		switch {
		case !t.active():
		case from.Cursor != c.state.Cursor, t.Named != c.named():
			t.suspend()
		default:
			err := c.resume(ctx, tx, t)
			if err != nil && !fault.IsPermanent(err) {
				return err
			}
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

// resume checks that a table is as the mirror left it.
func (c *copier) resume(ctx context.Context, tx sqldb.Querier, t *copied) error {
	if t.replacing() {
		shape, err := shapeOf(t.Incoming)
		t.estimated = shape.GetEstimatedRows()
		return err
	}
	shape, err := shapeOf(t.Shape)
	if err != nil {
		return err
	}
	t.estimated = shape.GetEstimatedRows()
	found, err := c.db.describe(ctx, tx, t.name())
	if err != nil {
		return err
	}
	sound := len(found.columns) > 0 && !slices.ContainsFunc(shape.GetColumns(), func(c *pb.Column) bool { return found.byName[c.GetName()] == nil })
	if sound {
		sound, err = found.hasRows(ctx, tx)
	}
	if err != nil {
		return err
	}
	// An empty table may be right, and then filling it again costs nothing.
	if !sound || !sameNames(names(found.key), shape.GetKeyColumns()) {
		t.suspend()
		return nil
	}
	t.occupied = true
	t.layout, err = c.admit(ctx, tx, found, shape)
	return err
}

// admit returns the layout of a table that can hold a shape, and that is not the producer's own.
func (c *copier) admit(ctx context.Context, tx sqldb.Querier, t *target, shape *pb.Table) (*layout, error) {
	if err := t.checkNotOrigin(ctx, tx, shape.GetEntityType(), c.feedID); err != nil {
		return nil, err
	}
	return t.fit(ctx, tx, shape)
}

// applyRows commits a batch. If a row is rejected, a second attempt finds out which.
func (s *Sink) applyRows(ctx context.Context, b consumer.Batch) error {
	if err := s.copier.lookAround(ctx); err != nil {
		return err
	}
	if s.copier.idle(b) {
		s.copier.state.AsOf = cutOf(b)
		return nil
	}
	next, err := s.copier.try(ctx, b, nil)
	if s.db.rejected(err) {
		next, err = s.copier.try(ctx, b, s.rejecter(b))
	}
	if err != nil {
		return err
	}
	s.copier = next
	return nil
}

func endsCut(b consumer.Batch) bool { return b.Rows[len(b.Rows)-1].GetCut() != nil }

func announces(b consumer.Batch) bool {
	return slices.ContainsFunc(b.Rows, func(r *pb.SubscribeRowsResponse) bool { return len(r.GetTables()) > 0 })
}

func cutOf(b consumer.Batch) int64 { return b.Rows[len(b.Rows)-1].GetCut().AsTime().UnixMicro() }

// idle says that a batch only confirms what the tables show.
func (c *copier) idle(b consumer.Batch) bool {
	if b.To != b.From || !endsCut(b) || c.state.CutCursor != b.To.Cursor {
		return false
	}
	for _, t := range c.tables {
		if t.Staged || t.replacing() {
			return false
		}
	}
	return !slices.ContainsFunc(b.Rows, func(r *pb.SubscribeRowsResponse) bool {
		return len(r.GetTables())+len(r.GetEndedTypes())+len(r.GetRows()) > 0
	})
}

// try returns the copier as it is after the batch, and leaves c as it was.
func (c *copier) try(ctx context.Context, b consumer.Batch, reject rejecter) (*copier, error) {
	next := *c
	next.tables = make(map[string]*copied, len(c.tables))
	for name, t := range c.tables {
		next.tables[name] = new(*t)
	}
	err := c.db.write(ctx, func(tx sqldb.Querier) error {
		s := step{copier: &next, tx: tx, reject: reject, first: c.state.CutCursor == "", fresh: map[string][]*pb.Rows{}}
		return s.run(ctx, b)
	})
	return &next, err
}

// step is the transaction of one batch.
type step struct {
	*copier
	tx     sqldb.Querier
	reject rejecter
	// first says that the mirror has never been consistent, so that readers expect nothing of its tables.
	first bool
	// fresh is the batch's pages that are not in a table yet, by type.
	fresh map[string][]*pb.Rows
}

func (s *step) run(ctx context.Context, b consumer.Batch) error {
	// First, because this lock is what keeps copies of the mirror, and a repair, apart.
	if err := s.store.Commit(ctx, s.tx, b); err != nil {
		return err
	}
	s.state.Step++
	s.state.Filter = s.filter.String()
	s.state.Cursor = b.To.Cursor
	if endsCut(b) && (announces(b) || len(s.active()) > 0) {
		s.state.CutID = b.To.ID
		s.state.CutCursor = b.To.Cursor
		s.state.AsOf = cutOf(b)
	}
	if err := s.db.saveState(ctx, s.tx, &s.state); err != nil {
		return err
	}
	written := s.written(b)
	if err := s.checkKept(ctx, s.tx, slices.Collect(maps.Keys(written))); err != nil {
		return err
	}
	for _, response := range b.Rows {
		if err := s.take(ctx, response); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		if err := s.finish(ctx, s.tables[name], endsCut(b)); err != nil {
			return err
		}
	}
	return s.noteRows(ctx, b, written)
}

func (s *step) take(ctx context.Context, response *pb.SubscribeRowsResponse) error {
	if err := s.announce(ctx, response.GetTables()); err != nil {
		return err
	}
	for _, name := range response.GetEndedTypes() {
		if s.named() {
			return consumer.ErrMoved // The next subscription is to its events.
		}
		if t := s.tables[name]; t != nil {
			s.log.WarnContext(ctx, "the producer has stopped sending a type; its table stays as it is", "type", name, "table", t.name().String())
			t.suspend()
			delete(s.fresh, name)
		}
	}
	for _, page := range response.GetRows() {
		if err := s.takePage(ctx, page); err != nil {
			return err
		}
	}
	return nil
}

func (s *step) takePage(ctx context.Context, page *pb.Rows) error {
	t := s.tables[page.GetEntityType()]
	if t == nil || !t.active() {
		return consumer.Permanent(fmt.Errorf("the producer sent rows of type %.100q without announcing it", page.GetEntityType()))
	}
	if fill := page.GetFill(); fill != nil {
		t.Token = fill.GetToken()
		t.Filled = fill.GetDone()
		t.RowsFilled += int64(bytes.Count(page.GetLines(), []byte("\n")))
		t.unsaved = true
		if !t.replacing() {
			return t.layout.insert(ctx, s.tx, page, s.reject)
		}
	}
	s.fresh[t.EntityType] = append(s.fresh[t.EntityType], page)
	return nil
}

// finish publishes or stages a table's fresh pages, and saves its record.
func (s *step) finish(ctx context.Context, t *copied, cut bool) error {
	stage, fresh := staging{s.db, &t.record}, s.fresh[t.EntityType]
	var err error
	if t.discard {
		t.discard = false
		err = stage.clear(ctx, s.tx)
	}
	switch {
	case err != nil:
	case cut && (t.Staged || t.replacing()):
		err = s.publishStaged(ctx, t, stage.before(ctx, s.tx, pagesOf(fresh...)))
	case len(fresh) == 0:
	case cut:
		err = t.layout.publishFew(ctx, s.tx, fresh, s.reject)
	default:
		t.unsaved = t.unsaved || !t.Staged
		t.Staged = true
		err = stage.add(ctx, s.tx, s.state.Step, fresh)
	}
	if err != nil || !t.unsaved {
		return err
	}
	t.unsaved = false
	return s.db.saveRecord(ctx, s.tx, &t.record)
}

func (s *step) publishStaged(ctx context.Context, t *copied, all pages) error {
	whole := t.replacing()
	if whole {
		if !t.Filled {
			return consumer.Permanent(fmt.Errorf("the producer ended a cut before it had sent all rows of type %q", t.EntityType))
		}
		if err := s.conform(ctx, t); err != nil {
			return err
		}
	}
	if err := t.layout.publish(ctx, s.tx, all, unseen{t.layout.target, s.name}, whole, s.reject); err != nil {
		return err
	}
	t.Staged = false
	t.unsaved = true
	return staging{s.db, &t.record}.clear(ctx, s.tx)
}

// announce begins the fills of some types. Its error names all of them that have no table to go to.
func (s *step) announce(ctx context.Context, shapes []*pb.Table) error {
	var problems []error
	for _, shape := range shapes {
		if t := s.tables[shape.GetEntityType()]; t != nil {
			t.suspend()
			t.Generation = shape.GetGeneration() // so that no other type takes its table
		}
	}
	for _, shape := range shapes {
		err := s.begin(ctx, shape)
		if err != nil && !fault.IsPermanent(err) {
			return err
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func (s *step) begin(ctx context.Context, shape *pb.Table) error {
	t, found, err := s.place(ctx, shape)
	if err != nil {
		return err
	}
	if s.named() && !proto.Equal(found.formatFor(shape), s.format) {
		return consumer.ErrMoved // The next subscription asks for what suits the new columns.
	}
	delete(s.fresh, t.EntityType)
	t.suspend()
	t.Generation = shape.GetGeneration()
	t.estimated = shape.GetEstimatedRows()
	t.Incoming, err = proto.Marshal(shape)
	if err != nil {
		return err
	}
	filled, err := found.hasRows(ctx, s.tx)
	if err != nil {
		return err
	}
	switch {
	case s.first && !filled:
		err = s.conform(ctx, t)
	case len(found.columns) > 0 && !t.Created:
		_, err = s.admit(ctx, s.tx, found, shape)
	}
	if err != nil {
		return err
	}
	if filled {
		s.log.InfoContext(ctx, "comparing a table with all of the producer's rows", "type", t.EntityType, "table", found.String())
	}
	// At once, since the next type looks for it there.
	return s.db.saveRecord(ctx, s.tx, &t.record)
}
