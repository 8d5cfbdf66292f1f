package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// Position returns an id that covers every event that the producer had committed before the call, for
// [Store.Wait]. In the producer's own process, use feed.Feed.Position.
func Position(ctx context.Context, conn grpc.ClientConnInterface) (int64, error) {
	described, err := pb.NewFeedServiceClient(conn).Describe(ctx, &pb.DescribeRequest{}, dial.LargeAnswers)
	return described.GetHead(), err
}

// Wait returns once the named consumer has handled all of its events up to a position, in every shard, or
// a mirror's tables show them. Any process may call it, whichever copy delivers. An event that became a
// dead letter counts as handled. Give ctx a deadline: the error then wraps ctx's.
//
// conn must see what the consumer sees. It spares the wait for a checkpoint to pass other consumers' events.
func (s *Store) Wait(ctx context.Context, conn grpc.ClientConnInterface, name string, position int64) error {
	if err := checkName(name); err != nil {
		return err
	}
	w := waiter{store: s, conn: conn, name: name, position: position}
	for pause := time.Millisecond; ; pause = min(pause+pause/2, 100*time.Millisecond) {
		passed, err := w.look(ctx)
		if passed {
			return nil
		}
		if err == nil {
			err = pace.Sleep(ctx, pause)
		}
		if err != nil {
			return fmt.Errorf("waiting for consumer %q to pass id %d, from id %d: %w", name, position, w.reached, cmp.Or(ctx.Err(), err))
		}
	}
}

type waiter struct {
	store    *Store
	conn     grpc.ClientConnInterface
	name     string
	position int64

	reached int64
	// mirror says that the consumer copies tracked tables.
	mirror bool
	// owed is an event that the consumer has been found to lack, or nil.
	owed *Event
}

func (w *waiter) look(ctx context.Context) (passed bool, _ error) {
	var at Checkpoint
	var ahead marks
	err := w.store.db.Snapshot(ctx, func(tx sqldb.Querier) (err error) {
		at, ahead, err = w.visible(ctx, tx)
		return err
	})
	if err != nil || !at.Valid {
		return false, err
	}
	w.reached = at.ID
	if at.ID >= w.position {
		return true, nil
	}
	handled := ahead.coverage()
	if w.owed != nil && w.owed.ID > at.ID && !handled.covers(w.owed) {
		return false, nil
	}
	w.owed, err = w.firstOwed(ctx, at, handled)
	return err == nil && w.owed == nil, err
}

// firstOwed asks the producer for the consumer's next event up to the position. It returns nil if there is none.
func (w *waiter) firstOwed(ctx context.Context, at Checkpoint, handled coverage) (*Event, error) {
	named, _, err := w.store.claims(ctx, w.name, "")
	if err != nil {
		return nil, err
	}
	cfg := Config{Name: w.name, Logger: slog.New(slog.DiscardHandler)}
	if named != nil {
		named.selection().configure(&cfg)
	}
	cfg, err = cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	matters, err := w.relevance(ctx, named)
	if err != nil {
		return nil, err
	}
	r := newReader(&reporter{cfg: &cfg}, w.conn, at, Range{Until: w.position, Follow: true})
	r.handled = handled
	for resp := range r.responses(ctx) {
		if i := slices.IndexFunc(resp.events, matters); i >= 0 {
			return &resp.events[i], nil
		}
	}
	if errors.Is(r.err, ErrExpired) || errors.Is(r.err, ErrRewound) { // The consumer may resync.
		return &Event{ID: w.position}, nil
	}
	return nil, r.err
}

// relevance tells which of the events that its filter selects a consumer acts on. A mirror that creates its
// tables has none for a type that is not tracked.
func (w *waiter) relevance(ctx context.Context, named *claim) (matters func(Event) bool, _ error) {
	if !w.mirror || named == nil || named.target != "" {
		return func(Event) bool { return true }, nil
	}
	request := &pb.DescribeRequest{EntityTypes: named.selection().Types}
	described, err := pb.NewFeedServiceClient(w.conn).Describe(ctx, request, dial.LargeAnswers, grpc.WaitForReady(true))
	tracked := map[string]bool{}
	for _, t := range described.GetTypes() {
		tracked[t.GetName()] = t.GetTracking() != nil
	}
	return func(e Event) bool { return tracked[e.EntityType] }, err
}

// visible returns how far a consumer's writes can be seen. For a mirror that is its last cut, since its
// checkpoint also covers rows that are only staged.
func (w *waiter) visible(ctx context.Context, tx sqldb.Querier) (Checkpoint, marks, error) {
	s, name := w.store, w.name
	var cuts []struct {
		CutID     int64
		CutCursor string
	}
	err := s.db.Find(ctx, tx, "outfeed.mirror_states", func(db *gorm.DB) *gorm.DB {
		return db.Select("cut_id, cut_cursor").Where("consumer = ?", name).Find(&cuts)
	})
	if err != nil {
		return Checkpoint{}, nil, err
	}
	w.mirror = len(cuts) > 0
	if w.mirror {
		return Checkpoint{ID: cuts[0].CutID, Cursor: cuts[0].CutCursor, Valid: cuts[0].CutCursor != ""}, nil, nil
	}
	stored, err := s.layout(ctx, tx, name)
	if err != nil {
		return Checkpoint{}, nil, err
	}
	return stored.join()
}
