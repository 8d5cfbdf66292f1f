package lease

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/outfeed/outfeed/internal/pace"
)

// member is a [Member] with the names that it knows, since replicas differ while a new configuration rolls out.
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
	self, err := t.Join(group, string(offer))
	if err != nil {
		return err
	}
	defer self.Leave(ctx)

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
		members, err := self.Meet(ctx)
		if err != nil && !failing {
			t.warn(ctx, "cannot look for other replicas; retrying", group, err)
		}
		if failing = err != nil; !failing {
			owners := assign(knowing(members))
			for _, name := range names {
				switch mine, stop := owners[name] == self.Name, running[name]; {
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

func knowing(all []Member) (members []member) {
	for _, one := range all {
		m := member{id: one.Name}
		if json.Unmarshal([]byte(one.Offer), &m.names) == nil {
			members = append(members, m)
		}
	}
	return members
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
