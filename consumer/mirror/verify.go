package mirror

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"slices"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// Kind is a way in which a mirror's row differs from the producer's.
type Kind string

// The kinds of difference.
const (
	// Missing means that only the producer has the row.
	Missing Kind = "missing"
	// Extra means that only the mirror has it.
	Extra Kind = "extra"
	// Changed means that some of its columns differ.
	Changed Kind = "changed"
	// Unfit means that it is too large or does not suit the table. It cannot be repaired.
	Unfit Kind = "unfit"
)

// Difference is a row that is wrong, and that no event will put right.
type Difference struct {
	Kind Kind `json:"kind"`
	// Type is the entity type.
	Type string `json:"entity_type,omitempty"`
	// EntityID is the row's key, or a JSON array of a key's several columns.
	EntityID string `json:"entity_id"`
	// Columns are those that differ, if Kind is Changed.
	Columns []string `json:"columns,omitempty"`
	// Reason is set if Kind is Unfit.
	Reason   string `json:"reason,omitempty"`
	Repaired bool   `json:"repaired"`
}

// VerifyOptions adjusts [Sink.Verify]. The zero value only counts.
type VerifyOptions struct {
	// Repair writes the producer's rows over those that differ, and deletes the extra ones.
	Repair bool
	// Each is called for each difference, after its repair has committed.
	Each func(Difference)
}

// Report is the outcome of [Sink.Verify].
type Report struct {
	// Rows counts the producer's rows.
	Rows int
	// Differences counts the rows that are wrong, and Repaired those of them that no longer are.
	Differences, Repaired int
	// Behind counts the other rows that differed. They have events after Checkpoint, and are left to the mirror.
	Behind int
	// Checkpoint is the id that the mirror had reached when the comparison began.
	Checkpoint int64
}

// Verify compares the tables with the rows of the producer's. cfg is what Run is given.
//
// It is safe beside live writes and beside the running mirror, in any process, and holds the mirror up
// only while it judges rows that differ. It does not retry, and it fails if the mirror is not filled or
// must resync. A table that cannot be compared does not keep the others from it.
func (s *Sink) Verify(ctx context.Context, cfg consumer.Config, opts VerifyOptions) (Report, error) {
	var report Report
	// Another sink, since this one may be running.
	err := New(s.gorm, s.conn, s.config).verify(ctx, cfg, opts, &report)
	if err != nil {
		return report, fmt.Errorf("verifying mirror %q: %w", cfg.Name, err)
	}
	return report, nil
}

func (s *Sink) verify(ctx context.Context, cfg consumer.Config, opts VerifyOptions, report *Report) error {
	cfg.Logger = slog.New(slog.DiscardHandler)
	traits, err := s.Open(ctx, cfg.Name)
	if err == nil {
		err = s.configure(&cfg)
	}
	if err != nil {
		return err
	}
	feed, err := describeFeed(ctx, s.conn, cfg.Types)
	if err != nil {
		return err
	}
	types, err := s.trackedTypes(feed)
	if err != nil {
		return err
	}
	var state mirrorState
	var stored []consumer.Checkpoint
	readers := map[string]*rowReader{}
	err = s.db.read(ctx, func(tx sqldb.Querier) (err error) {
		for _, name := range types {
			readers[name], err = s.openRows(ctx, tx, feed, name)
			if err != nil {
				return err
			}
		}
		state, err = s.db.loadState(ctx, tx, s.name)
		if err != nil {
			return err
		}
		stored, err = sqldb.All(ctx, tx, func(c *consumer.Checkpoint) []any { return []any{&c.ID, &c.Cursor} },
			s.db.Q(`select event_id, cursor from outfeed.checkpoints where consumer = $1`), s.name)
		return err
	})
	if err != nil {
		return err
	}
	if err := s.store.CheckPurpose(ctx, cfg, traits.Target); err != nil {
		return fmt.Errorf("%w: %w", errMustResync, err)
	}
	switch {
	case len(stored) == 0:
		return errors.New("it has no checkpoint, so it has not run in this database")
	case stored[0].Cursor != state.Cursor || state.Step == 0:
		return errMustResync
	case state.CutCursor == "":
		return errors.New("it is still filling; try again when it is consistent")
	}
	report.Checkpoint = stored[0].ID
	since := &recent{
		conn: s.conn, at: consumer.Checkpoint{ID: state.CutID, Cursor: state.CutCursor, Valid: true}, ids: map[string]map[string]bool{},
		cfg: consumer.Config{Name: cfg.Name, Types: types, Tenants: cfg.Tenants, Logger: cfg.Logger},
	}
	if err := since.catchUp(ctx); err != nil {
		return err
	}
	var failures []error
	for _, name := range types {
		err := errors.New("it has no table yet, which it creates when it runs")
		if readers[name] != nil {
			check := tableCheck{rowReader: readers[name], opts: opts, recent: since, report: report, seed: maphash.MakeSeed()}
			err = check.run(ctx)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("type %q: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

// trackedTypes returns the types that the mirror copies.
func (s *Sink) trackedTypes(feed *pb.DescribeResponse) ([]string, error) {
	for _, name := range s.filter.Types {
		if typeIn(feed, name).GetTracking() == nil {
			return nil, fault.ErrNotTracked.New("the producer shows no table of type %q to compare with", name)
		}
	}
	if len(s.filter.Types) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(s.filter.Types))), nil
	}
	var types []string
	for _, t := range feed.GetTypes() {
		if t.GetTracking() != nil {
			types = append(types, t.GetName())
		}
	}
	if len(types) == 0 {
		return nil, fault.ErrNotTracked.New("the producer shows no table to compare with")
	}
	return types, nil
}
