package feed

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// pruners keeps a running replica from removing events that another's policy keeps.
type pruners struct {
	list *reporting.List[[]Retention]
	name string

	mu     sync.Mutex
	member *reporting.Member[[]Retention]
	// applied is the last result of agree.
	applied []Retention
}

func newPruners(db sqldb.DB, log *slog.Logger) *pruners {
	return &pruners{list: &reporting.List[[]Retention]{DB: db, Role: "pruner", Transient: true, Logger: log}, name: rand.Text()}
}

// share tells the other replicas of this one's policies, while the list runs.
func (p *pruners) share(own []Retention) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.member != nil:
		p.member.Update(func(report *[]Retention) { *report = own })
	case len(own) > 0:
		p.member = p.list.Join(reporting.Key{Name: p.name}, own)
	}
}

// agree narrows each policy to what every running replica with a policy for its type would remove. It is
// not safe for concurrent use.
func (p *pruners) agree(ctx context.Context, own []Retention) ([]Retention, error) {
	replicas, err := p.list.Read(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("reading the other replicas' retention: %w", err)
	}
	agreed := slices.Clone(own)
	for i, r := range own {
		for _, replica := range replicas {
			j := slices.IndexFunc(replica.Report, func(other Retention) bool { return other.Type == r.Type })
			if j >= 0 && replica.Name != p.name {
				r = removedByBoth(r, replica.Report[j])
			}
		}
		if r != own[i] && !slices.Contains(p.applied, r) {
			p.list.Logger.WarnContext(ctx, "a running replica keeps events for longer, which holds until it stops",
				"type", r.Type, "compact_after", r.CompactAfter, "delete_after", r.DeleteAfter)
		}
		agreed[i] = r
	}
	p.applied = agreed
	return agreed, nil
}

// removedByBoth returns the policy that removes an event only if a and b both do.
func removedByBoth(a, b Retention) Retention {
	both := Retention{Type: a.Type}
	if a.DeleteAfter > 0 && b.DeleteAfter > 0 {
		both.DeleteAfter = max(a.DeleteAfter, b.DeleteAfter)
	}
	if a.CompactAfter > 0 || b.CompactAfter > 0 {
		// A policy that only drops by age removes the superseded events at that age too.
		both.CompactAfter = max(cmp.Or(a.CompactAfter, a.DeleteAfter), cmp.Or(b.CompactAfter, b.DeleteAfter))
	}
	return both
}
