package consumer

import (
	"context"
	"fmt"
	"math/rand/v2"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

const purposesTable = "outfeed.purposes"

type purposeRow struct {
	Consumer       string `gorm:"primaryKey"`
	Filter, Target string
	Challenge      int64
	Reset, Restart bool
}

// claim is a consumer's hold on its name and its target.
type claim struct {
	consumer string
	purpose
	challenge      int64
	reset, restart bool
}

// claims returns the claim on a name and another name's claim on a target. Either is nil if there is none.
func (s *Store) claims(ctx context.Context, name, target string) (named, other *claim, _ error) {
	var rows []purposeRow
	err := s.find(ctx, purposesTable, func(db *gorm.DB) *gorm.DB {
		return db.Where("consumer = ? or target = ? and target <> ''", name, target).Find(&rows)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("reading the checkpoint's purpose: %w", err)
	}
	for _, row := range rows {
		c := &claim{
			consumer: row.Consumer, purpose: purpose{filter: row.Filter, target: row.Target},
			challenge: row.Challenge, reset: row.Reset, restart: row.Restart,
		}
		if c.consumer == name {
			named = c
		} else {
			other = c
		}
	}
	return named, other, nil
}

// purposeHolds is the condition that a consumer has no other purpose, which keeps a copy that was paused
// from moving the checkpoint of its successor.
func (s *Store) purposeHolds(name string, p purpose) clause.Expr {
	if p == (purpose{}) {
		return gorm.Expr("true")
	}
	return gorm.Expr("not exists (select 1 from ? p where p.consumer = ? and (p.filter <> ? or p.target <> ?))",
		s.db.Table(purposesTable), name, p.filter, p.target)
}

// addClaim does nothing if the name or the target is taken.
func (s *Store) addClaim(ctx context.Context, name string, p purpose) error {
	_, err := s.change(ctx, purposesTable, func(db *gorm.DB) *gorm.DB {
		return db.Clauses(clause.OnConflict{DoNothing: true}).Create(&purposeRow{Consumer: name, Filter: p.filter, Target: p.target})
	})
	return err
}

// changeClaim gives some columns of a claim the values that they have in to, unless its purpose or
// challenge has changed since it was read.
func (s *Store) changeClaim(ctx context.Context, c *claim, to purposeRow, columns ...string) (changed bool, _ error) {
	rows, err := s.change(ctx, purposesTable, func(db *gorm.DB) *gorm.DB {
		return db.
			Where("consumer = ? and filter = ? and target = ? and challenge = ?", c.consumer, c.filter, c.target, c.challenge).
			Select(columns).
			Updates(&to)
	})
	return rows > 0, err
}

// challenge asks a claim's consumer to show that it runs. It joins a challenge that is open.
func (s *Store) challenge(ctx context.Context, c *claim) (open bool, err error) {
	if c.challenge != 0 {
		return true, nil
	}
	token := rand.Int64() | 1
	open, err = s.changeClaim(ctx, c, purposeRow{Challenge: token}, "challenge")
	c.challenge = token
	return open, err
}

// affirm shows that a claim's consumer runs. It writes only if somebody has asked, or has reset the checkpoint.
func (s *Store) affirm(ctx context.Context, c *claim) error {
	if c.challenge == 0 && !c.reset {
		return nil
	}
	_, err := s.changeClaim(ctx, c, purposeRow{Challenge: 0, Reset: false}, "challenge", "reset")
	return err
}

// repurpose gives a claim another purpose.
func (s *Store) repurpose(ctx context.Context, c *claim, p purpose, restart bool) error {
	to := purposeRow{Filter: p.filter, Target: p.target, Restart: restart}
	_, err := s.changeClaim(ctx, c, to, "filter", "target", "restart", "challenge", "reset")
	return err
}

// ResetPurpose lets a consumer go on from its checkpoint with any filter. [Store.Reset] does this too:
// call it after you have moved a checkpoint that is kept elsewhere.
func (s *Store) ResetPurpose(ctx context.Context, name string) error {
	if s.outdated {
		return nil
	}
	_, err := s.change(ctx, purposesTable, func(db *gorm.DB) *gorm.DB { return db.Where("consumer = ?", name).Update("reset", true) })
	return err
}

// CheckPurpose returns [ErrOtherPurpose] if the checkpoint of cfg.Name was last used with another filter
// or [Traits.Target], or if the target is another consumer's. It writes nothing.
func (s *Store) CheckPurpose(ctx context.Context, cfg Config, target string) error {
	p := purposeOf(&cfg, target)
	named, other, err := s.claims(ctx, cfg.Name, target)
	switch {
	case err != nil:
		return err
	case named != nil && named.purpose != p:
		return fmt.Errorf("%w: its checkpoint is for %s, and not for %s", ErrOtherPurpose, named.purpose, p)
	case other != nil:
		return fmt.Errorf("%w: %s belongs to consumer %q", ErrOtherPurpose, target, other.consumer)
	}
	return nil
}
