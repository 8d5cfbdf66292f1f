package consumer

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// claim is a row of the table purposes.
type claim struct {
	consumer string
	purpose
	challenge      int64
	reset, restart bool
}

// claims returns the claim on a name and another name's claim on a target. Either is nil if there is none.
func (s *Store) claims(ctx context.Context, name, target string) (named, other *claim, _ error) {
	rows, err := all(ctx, s, func(c *claim) []any {
		return []any{&c.consumer, &c.filter, &c.target, &c.challenge, &c.reset, &c.restart}
	},
		`select consumer, filter, target, challenge, reset, restart from outfeed.purposes where consumer = $1 or target = $2 and target <> ''`,
		name, target)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the checkpoint's purpose: %w", err)
	}
	for i := range rows {
		if rows[i].consumer == name {
			named = &rows[i]
		} else {
			other = &rows[i]
		}
	}
	return named, other, nil
}

// holds is the condition that consumer $1 has no other purpose, which keeps a copy that was paused from
// moving the checkpoint of its successor.
func (p purpose) holds(args *sqldb.Args) string {
	if p == (purpose{}) {
		return "true"
	}
	return fmt.Sprintf("not exists (select 1 from outfeed.purposes p where p.consumer = $1 and (p.filter <> %s or p.target <> %s))",
		args.Add(p.filter), args.Add(p.target))
}

// addClaim does nothing if the name or the target is taken.
func (s *Store) addClaim(ctx context.Context, name string, p purpose) error {
	_, err := s.exec(ctx, s.db.Pool, `insert into outfeed.purposes (consumer, filter, target) values ($1, $2, $3) on conflict do nothing`,
		name, p.filter, p.target)
	return err
}

// changeClaim sets columns of a claim, unless its purpose or challenge has changed since it was read.
func (s *Store) changeClaim(ctx context.Context, c *claim, assign func(*sqldb.Args) string) (changed bool, _ error) {
	args := sqldb.Args{c.consumer, c.filter, c.target, c.challenge}
	statement := `update outfeed.purposes set ` + assign(&args) + ` where consumer = $1 and filter = $2 and target = $3 and challenge = $4`
	rows, err := s.exec(ctx, s.db.Pool, statement, args...)
	return rows > 0, err
}

// challenge asks a claim's consumer to show that it runs. It joins a challenge that is open.
func (s *Store) challenge(ctx context.Context, c *claim) (open bool, err error) {
	if c.challenge != 0 {
		return true, nil
	}
	token := rand.Int64() | 1
	open, err = s.changeClaim(ctx, c, func(args *sqldb.Args) string { return "challenge = " + args.Add(token) })
	c.challenge = token
	return open, err
}

// affirm shows that a claim's consumer runs. It writes only if somebody has asked, or has reset the checkpoint.
func (s *Store) affirm(ctx context.Context, c *claim) error {
	if c.challenge == 0 && !c.reset {
		return nil
	}
	_, err := s.changeClaim(ctx, c, func(*sqldb.Args) string { return "challenge = 0, reset = false" })
	return err
}

// repurpose gives a claim another purpose.
func (s *Store) repurpose(ctx context.Context, c *claim, p purpose, restart bool) error {
	_, err := s.changeClaim(ctx, c, func(args *sqldb.Args) string {
		return fmt.Sprintf("filter = %s, target = %s, restart = %s, challenge = 0, reset = false", args.Add(p.filter), args.Add(p.target), args.Add(restart))
	})
	return err
}

// ResetPurpose lets a consumer go on from its checkpoint with any filter. [Store.Reset] does this too:
// call it after you have moved a checkpoint that is kept elsewhere.
func (s *Store) ResetPurpose(ctx context.Context, name string) error {
	if s.outdated {
		return nil
	}
	_, err := s.exec(ctx, s.db.Pool, `update outfeed.purposes set reset = true where consumer = $1`, name)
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
