package lease

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// member is a replica that offers to work for a group. Its row is named "GROUP#ID", and holds the
// names that it knows, since replicas differ while a new configuration rolls out.
type member struct {
	id    string
	names []string
}

// Share divides names evenly among the replicas that call it with the same group, and runs work under
// Hold, on the lease "GROUP/NAME", for each that falls to this one. work's context also ends when its
// name passes to another replica. Share returns nil when ctx ends, or the first error of a work whose
// context had not ended; either way it waits for all work.
func (t Table) Share(ctx context.Context, group string, names []string, work func(ctx context.Context, name string, l *Lease) error) error {
	offer, err := json.Marshal(names)
	if err != nil {
		return err
	}
	// These ids sort by age, so a replica that joins takes nothing unless there is enough to share.
	id, err := uuid.NewV7()
	if err != nil {
		return err
	}
	self := &Lease{table: t, name: group + "#" + id.String(), holder: string(offer)}
	defer self.release(ctx)

	workers, ctx := errgroup.WithContext(ctx)
	running := map[string]context.CancelFunc{}
	start := func(name string) {
		ctx, cancel := context.WithCancel(ctx)
		running[name] = cancel
		workers.Go(func() error {
			defer cancel()
			err := t.Hold(ctx, group+"/"+name, func(ctx context.Context, l *Lease) error { return work(ctx, name, l) })
			if ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	for failing := false; ; {
		members, err := self.meet(ctx, group)
		if err != nil && !failing {
			t.warn(ctx, "cannot look for other replicas; retrying", group, err)
		}
		if failing = err != nil; !failing {
			owners := assign(members)
			for _, name := range names {
				switch mine, stop := owners[name] == self.name, running[name]; {
				case mine && stop == nil:
					start(name)
				case !mine && stop != nil:
					stop()
					delete(running, name)
				}
			}
		}
		if pace.Sleep(ctx, t.tick()) != nil {
			return workers.Wait()
		}
	}
}

// meet renews a member's row, and returns the group's live members.
func (l *Lease) meet(ctx context.Context, group string) ([]member, error) {
	t := l.table
	ctx, cancel := context.WithTimeout(ctx, t.ttl())
	defer cancel()
	if _, err := l.insert(ctx, sqldb.Upsert([]string{"name"}, "expires")); err != nil {
		return nil, err
	}
	var rows []struct {
		Name, Holder string
		Remaining    int64 // milliseconds
	}
	err := t.DB.Find(ctx, t.DB.Pool, t.Name, func(db *gorm.DB) *gorm.DB {
		prefix := group + "#"
		return db.
			Select("name, holder, expires - ? as remaining", sqldb.Now).
			Where("substr(name, 1, length(?)) = ?", prefix, prefix).
			Find(&rows)
	})
	var members []member
	for _, r := range rows {
		m := member{id: r.Name}
		// If a write here fails, the next round tries again.
		if r.Remaining > t.ttl().Milliseconds() {
			_ = t.shorten(ctx, r.Name)
		}
		if r.Remaining <= 0 {
			_ = t.deleteExpired(ctx, r.Name)
		} else if json.Unmarshal([]byte(r.Holder), &m.names) == nil {
			members = append(members, m)
		}
	}
	return members, err
}

// assign maps each name to a member that knows it. Every replica gets the same result from the same members.
func assign(members []member) map[string]string {
	candidates := map[string][]string{}
	for _, m := range members {
		for _, name := range m.names {
			candidates[name] = append(candidates[name], m.id)
		}
	}
	owners, load := map[string]string{}, map[string]int{}
	scarcest := func(a, b string) int {
		return cmp.Or(cmp.Compare(len(candidates[a]), len(candidates[b])), cmp.Compare(a, b))
	}
	idlest := func(a, b string) int { return cmp.Or(cmp.Compare(load[a], load[b]), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(candidates), scarcest) {
		owners[name] = slices.MinFunc(candidates[name], idlest)
		load[owners[name]]++
	}
	return owners
}
