package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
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
	// Unfit means that its state is too large or does not suit the table. It cannot be repaired.
	Unfit Kind = "unfit"
)

// Difference is a row that is wrong, and that no event will put right.
type Difference struct {
	Kind Kind `json:"kind"`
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

// Verify compares the table with the rows of the producer's tracked table. cfg is what Run is given.
//
// It is safe beside live writes and beside the running mirror, in any process, and holds the mirror up
// only while it judges rows that differ. It does not retry, and it fails if the mirror has not started,
// if it must resync, or while the type's backfill is running.
func (s *Sink) Verify(ctx context.Context, cfg consumer.Config, opts VerifyOptions) (Report, error) {
	v := &verifier{opts: opts, seed: maphash.MakeSeed()}
	err := v.open(ctx, s, cfg)
	if err == nil {
		err = v.compareAll(ctx)
	}
	if err != nil {
		return v.report, fmt.Errorf("verifying mirror %q: %w", cfg.Name, err)
	}
	return v.report, nil
}

// verifier compares rows, and then sets aside those that changed at the producer since the mirror's
// checkpoint at the beginning. Any other row has been the same there throughout, so lag cannot explain it.
type verifier struct {
	*target
	opts   VerifyOptions
	recent *recent
	report Report

	// matched holds a hash of the key of each row that the producer has too: 8 bytes a row.
	matched  []uint64
	seed     maphash.Seed
	suspects []suspect
	bytes    int
}

type suspect struct {
	Difference
	// row is the producer's. rowKey stands for an extra one.
	row    row
	rowKey string
}

// Suspects are judged when there are this many, or their pages have this many bytes of state.
const (
	maxSuspects     = 10_000
	maxSuspectBytes = 32 << 20
)

func (v *verifier) open(ctx context.Context, s *Sink, cfg consumer.Config) error {
	_, store, t, err := s.open(ctx)
	if err = cmp.Or(err, s.configure(&cfg)); err != nil {
		return err
	}
	at, err := store.Load(ctx, cfg.Name)
	if err != nil {
		return err
	}
	if v.target, err = s.match(ctx, t); err != nil {
		return err
	}
	if err := store.CheckPurpose(ctx, cfg, v.claimed()); err != nil {
		return fmt.Errorf("it must resync first, which it does when it runs: %w", err)
	}
	switch {
	case v.tracking == nil:
		return fault.ErrNotTracked.New("the producer shows no table of type %q to compare with", s.config.Type)
	case !at.Valid:
		return errors.New("it has no checkpoint, so it has not run in this database")
	case v.tracking.GetBackfill().GetStatus() == pb.BackfillStatus_BACKFILL_STATUS_RUNNING:
		return errors.New("the producer's backfill is still running; try again when it has finished")
	}
	v.report.Checkpoint = at.ID
	v.recent = &recent{
		producer: s.producer, at: at, ids: map[string]bool{},
		cfg: consumer.Config{Name: cfg.Name, Types: cfg.Types, Tenants: cfg.Tenants, Logger: slog.New(slog.DiscardHandler)},
	}
	return v.recent.catchUp(ctx)
}

func (v *verifier) compareAll(ctx context.Context) error {
	for token, more := "", true; more; more = token != "" {
		page, err := v.recent.producer.list(ctx, v.recent.cfg.Tenants, token)
		if err != nil {
			return err
		}
		if err := v.comparePage(ctx, page.GetEntities()); err != nil {
			return err
		}
		if token = page.GetNextPageToken(); token == "" || len(v.suspects) >= maxSuspects || v.bytes >= maxSuspectBytes {
			if err := v.judge(ctx); err != nil {
				return err
			}
		}
	}
	if err := v.findExtra(ctx); err != nil {
		return err
	}
	return v.judge(ctx)
}
