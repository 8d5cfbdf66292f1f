package feed

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/store"
)

// requests holds what this process has asked of Track, and shares it with the other replicas while it runs.
type requests struct {
	list *reporting.List[requestReport]
	name string

	// installing is held for reading from the start of an install until own has its request.
	installing sync.RWMutex

	mu     sync.Mutex
	member *reporting.Member[requestReport]
	own    map[string]ownRequest
}

// requestReport is one process's requests, by type.
type requestReport map[string]store.Request

type ownRequest struct {
	track store.Track
	def   table.Definition
	// yielded says that another running replica has been seen to ask for the definition that holds.
	yielded bool
}

func (r ownRequest) digest() store.Request { return store.RequestOf(r.track, r.def) }

func newRequests(db sqldb.DB, log *slog.Logger) *requests {
	return &requests{
		list: &reporting.List[requestReport]{DB: db, Role: "tracker", Transient: true, Logger: log},
		name: rand.Text(),
		own:  map[string]ownRequest{},
	}
}

func (r *requests) set(request ownRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.own[request.track.Type] = request
	r.report(request.track.Type, request.digest())
}

// report needs mu to be held.
func (r *requests) report(key string, request store.Request) {
	if r.member == nil {
		r.member = r.list.Join(reporting.Key{Name: r.name}, requestReport{})
	}
	r.member.Update(func(report *requestReport) { (*report)[key] = request })
}

func (r *requests) forget(entityType string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.own, entityType)
	if r.member != nil {
		r.member.Update(func(report *requestReport) { delete(*report, entityType) })
	}
}

// unmet returns this process's request for a type, if another definition holds.
func (r *requests) unmet(t store.Track) (ownRequest, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	request, asked := r.own[t.Type]
	if asked && request.digest() == t.Request() {
		request.yielded = false
		r.own[t.Type] = request
	}
	return request, asked && disagrees(t, request.digest())
}

func (r *requests) yield(entityType string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if request, asked := r.own[entityType]; asked {
		request.yielded = true
		r.own[entityType] = request
	}
}

// others returns the requests of the other running replicas, by type.
func (r *requests) others(ctx context.Context) (map[string][]store.Request, error) {
	rows, err := r.list.Read(ctx, nil)
	all := map[string][]store.Request{}
	for _, row := range rows {
		if row.Name == r.name {
			continue
		}
		for entityType, request := range row.Report {
			all[entityType] = append(all[entityType], request)
		}
	}
	return all, err
}

// disagrees leaves out a request that the type has never had, as one from before it was untracked.
func disagrees(t store.Track, request store.Request) bool {
	return t.Precedes(request) || t.Follows(request)
}

// disagreement is empty if every running replica asks for the definition that holds.
func (r *requests) disagreement(t store.Track, others []store.Request) string {
	count := len(slices.DeleteFunc(slices.Clone(others), func(request store.Request) bool { return !disagrees(t, request) }))
	if _, unmet := r.unmet(t); unmet {
		count++
	}
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("running replicas disagree; the one with the columns %q holds, against %d of them",
		table.PublishedNames(t.Table.Columns), count)
}

// install tracks a table, unless a running replica asks for a newer definition.
func (f *Feed) install(ctx context.Context, want store.Track, def table.Definition) (store.Installation, error) {
	f.requests.installing.RLock()
	defer f.requests.installing.RUnlock()
	others, err := f.requests.others(ctx)
	if err != nil {
		return store.Installation{}, err
	}
	done, err := f.store.Install(ctx, want, def, others[want.Type])
	if err != nil {
		return done, err
	}
	f.requests.set(ownRequest{track: want, def: def, yielded: done.Held})
	if done.Held {
		f.log.WarnContext(ctx, "a running replica asks for a newer definition, which holds until it stops", "type", want.Type)
	}
	return done, nil
}

// takeOver puts this process's definition in place of a checked one that is older, or abandoned.
func (f *Feed) takeOver(ctx context.Context, checked store.Track, abandoned bool) (store.Installation, error) {
	if !f.requests.installing.TryLock() {
		return store.Installation{}, nil
	}
	defer f.requests.installing.Unlock()
	request, unmet := f.requests.unmet(checked)
	if !unmet || !abandoned && !checked.Follows(request.digest()) {
		return store.Installation{}, nil
	}
	return f.store.Replace(ctx, checked, request.track, request.def)
}
