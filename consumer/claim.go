package consumer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
)

// An edited consumer and a second one with the same name differ only in whether the first still runs. So
// the newcomer writes a challenge into the claim, which a running consumer reads every second and clears.
// That needs no clock, and no write while nobody asks.
const (
	challengeLooks = 30
	challengePause = 100 * time.Millisecond
)

// checkRivals returns [ErrOtherPurpose] if a running consumer would make claim refuse this one.
func (l *loop) checkRivals(ctx context.Context) error {
	named, other, err := l.purposes().claims(ctx, l.cfg.Name, l.purpose.target)
	if rival := l.rival(named, other); err == nil && rival != nil {
		_, err = l.outwait(ctx, rival)
	}
	return err
}

// purposes returns the store that records the checkpoint's purpose, or nil.
func (l *loop) purposes() *Store { return cmp.Or(l.traits.Store, l.cfg.DeadLetters) }

// rival returns the first claim that stands in this consumer's way, or nil.
func (l *loop) rival(named, other *claim) *claim {
	if other == nil && named != nil && named.purpose != l.purpose {
		return named
	}
	return other
}

// claim makes the checkpoint and the target this consumer's, or refuses for good.
func (l *loop) claim(ctx context.Context) error {
	store := l.purposes()
	if store == nil {
		return nil
	}
	for {
		named, other, err := store.claims(ctx, l.cfg.Name, l.purpose.target)
		switch rival := l.rival(named, other); {
		case err != nil:
		case rival != nil:
			err = l.displace(ctx, rival)
		case named == nil:
			err = store.addClaim(ctx, l.cfg.Name, l.purpose)
		case named.restart:
			err = l.restart(ctx, named)
		default:
			return store.affirm(ctx, named)
		}
		if err != nil {
			return err
		}
	}
}

// displace takes a name or a target from a consumer that has stopped. It returns nil also if the claim
// has changed meanwhile.
func (l *loop) displace(ctx context.Context, rival *claim) error {
	stopped, err := l.outwait(ctx, rival)
	if err != nil || !stopped {
		return err
	}
	store := l.purposes()
	if rival.consumer != l.cfg.Name {
		l.cfg.Logger.WarnContext(ctx, "taking over the target of a consumer that does not run", "target", rival.target, "from", rival.consumer)
		return store.repurpose(ctx, rival, purpose{filter: rival.filter}, false)
	}
	stored, err := l.sink.Load(ctx, l.cfg.Name)
	if err != nil {
		return err
	}
	if stored.Valid && !rival.reset && !l.traits.Resync && !l.purpose.continues(rival.purpose) {
		return Permanent(fmt.Errorf("%w: its checkpoint is for %s, and says nothing about %s; use another name, or reset the checkpoint (outfeed checkpoint reset, or outfeed sink rewind)",
			ErrOtherPurpose, rival.purpose, l.purpose))
	}
	l.cfg.Logger.InfoContext(ctx, "the checkpoint has a new purpose", "was", rival.String(), "now", l.purpose.String(), "resync", l.traits.Resync)
	return store.repurpose(ctx, rival, l.purpose, l.traits.Resync)
}

// outwait challenges a rival, and returns an error if it answers. stopped is false if the claim has changed.
func (l *loop) outwait(ctx context.Context, rival *claim) (stopped bool, _ error) {
	store := l.purposes()
	open, err := store.challenge(ctx, rival)
	if err != nil || !open {
		return false, err
	}
	for range challengeLooks {
		if err := pace.Sleep(ctx, challengePause); err != nil {
			return false, err
		}
		now, _, err := store.claims(ctx, rival.consumer, "")
		if err != nil || now == nil || now.purpose != rival.purpose {
			return false, err
		}
		if now.challenge != rival.challenge {
			return false, l.refuse(rival)
		}
		rival.reset = now.reset
	}
	return true, nil
}

func (l *loop) refuse(rival *claim) error {
	if rival.consumer != l.cfg.Name {
		return Permanent(fmt.Errorf("%w: the running consumer %q writes to %s too; give each its own", ErrOtherPurpose, rival.consumer, rival.target))
	}
	return Permanent(fmt.Errorf("%w: a running consumer has this name for %s, and this one is for %s; give each a name of its own",
		ErrOtherPurpose, rival.purpose, l.purpose))
}

// restart begins the resync that a new purpose needs.
func (l *loop) restart(ctx context.Context, own *claim) error {
	from, err := l.sink.Load(ctx, l.cfg.Name)
	if err != nil {
		return err
	}
	b := Batch{Consumer: l.cfg.Name, From: from, To: Checkpoint{Valid: true}, Restart: true, purpose: l.purpose}
	if err := l.sink.Apply(ctx, b); err != nil {
		return err
	}
	_, err = l.purposes().changeClaim(ctx, own, purposeRow{Restart: false}, "restart")
	return err
}

// defend answers challenges until ctx ends. It returns ErrMoved once another consumer has taken over.
func (l *loop) defend(ctx context.Context) error {
	store := l.purposes()
	for {
		if err := pace.Sleep(ctx, min(l.cfg.Heartbeat, time.Second)); err != nil {
			return err
		}
		if _, ok := l.undisturbed(ctx); ok {
			continue
		}
		own, _, err := store.claims(ctx, l.cfg.Name, "")
		switch {
		case err != nil: // The session's watch reports an outage.
		case own == nil || own.purpose != l.purpose:
			return ErrMoved
		default:
			_ = store.affirm(ctx, own) // If this fails, the next round tries again.
		}
	}
}
