package api

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/bearer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/status"
	"github.com/outfeed/outfeed/state"
)

// gate turns credentials into access. Transports read the feed through access alone, which makes this
// file the one place where a scope is enforced.
type gate struct {
	feed      *feed.Feed
	authorize Authorizer
	recheck   time.Duration
	// connectors is nil for a feed without any.
	connectors Connectors
}

// enter takes the value of an Authorization header, which may be empty.
func (g gate) enter(ctx context.Context, authorization string) (access, error) {
	if g.authorize == nil {
		return access{feed: g.feed, connectors: g.connectors, scope: Scope{Admin: true}}, nil
	}
	scope, err := g.authorize(ctx, bearer.Token(authorization))
	if err != nil {
		return access{}, refusal(err)
	}
	if scope.Types != nil && len(scope.Types) == 0 || scope.Tenants != nil && len(scope.Tenants) == 0 {
		return access{}, fault.ErrPermissionDenied.New("the caller may see no entity type or no tenant")
	}
	again := func(ctx context.Context) (access, error) { return g.enter(ctx, authorization) }
	return access{feed: g.feed, connectors: g.connectors, scope: scope, again: again, recheck: g.recheck}, nil
}

// access is the feed as one caller may see it.
type access struct {
	feed       *feed.Feed
	connectors Connectors
	scope      Scope
	// again asks the Authorizer once more, which a stream does after recheck. It is nil if there is none.
	again   func(context.Context) (access, error)
	recheck time.Duration
}

// narrow returns the values asked for, or all that are allowed if none was.
func narrow(what string, asked, allowed []string) ([]string, error) {
	if len(asked) == 0 {
		return allowed, nil
	}
	for _, value := range asked {
		if allowed != nil && !slices.Contains(allowed, value) {
			return nil, fault.ErrPermissionDenied.New("the caller may not see %s %.64q", what, value)
		}
	}
	return asked, nil
}

func (a access) filter(f feed.Filter) (_ feed.Filter, err error) {
	if f.Types, err = narrow("entity type", f.Types, a.scope.Types); err != nil {
		return f, err
	}
	f.Tenants, err = narrow("tenant", f.Tenants, a.scope.Tenants)
	return f, err
}

// visible selects every event that the caller may see.
func (a access) visible() feed.Filter {
	return feed.Filter{Types: a.scope.Types, Tenants: a.scope.Tenants}
}

func (a access) seesType(name string) bool {
	return a.scope.Types == nil || slices.Contains(a.scope.Types, name)
}

func (a access) subscribe(ctx context.Context, s feed.Subscription, handle func(feed.Batch) error) (err error) {
	for name := range s.TypeStarts {
		if _, err := narrow("entity type", []string{name}, a.scope.Types); err != nil {
			return err
		}
	}
	if s.Filter, err = a.filter(s.Filter); err != nil {
		return err
	}
	return a.feed.Subscribe(ctx, s, whileAllowed(ctx, a, s.Filter, handle))
}

func (a access) subscribeRows(ctx context.Context, s feed.RowSubscription, handle func(feed.RowBatch) error) error {
	f, err := a.filter(feed.Filter{Types: s.Scope.Types, Tenants: s.Scope.Tenants})
	if err != nil {
		return err
	}
	s.Scope.Types = f.Types
	s.Scope.Tenants = f.Tenants
	return a.feed.SubscribeRows(ctx, s, whileAllowed(ctx, a, f, handle))
}

func (a access) readRows(ctx context.Context, q feed.RowQuery) (feed.RowPage, error) {
	f, err := a.filter(feed.Filter{Types: []string{q.Type}, Tenants: q.Tenants})
	if err != nil {
		return feed.RowPage{}, err
	}
	q.Tenants = f.Tenants
	return a.feed.ReadRows(ctx, q)
}

// shapes leaves out the types that the caller may not see. Each column is in the database's own text.
func (a access) shapes(ctx context.Context, types []string) ([]feed.Shape, error) {
	shapes, err := a.feed.Shapes(ctx, types, a.scope.Tenants)
	return slices.DeleteFunc(shapes, func(s feed.Shape) bool { return !a.seesType(s.Type) }), err
}

// eventState is an event with the state of its entity.
type eventState struct {
	event feed.Event
	state state.State
}

// states leaves out the events that do not exist and, alike, those that the caller may not see.
func (a access) states(ctx context.Context, ids ...int64) (map[int64]eventState, error) {
	return a.resolve(ctx, ids, a.feed.States)
}

// statesAcrossTenants is states, and follows an entity into any tenant that the caller may see.
func (a access) statesAcrossTenants(ctx context.Context, ids ...int64) (map[int64]eventState, error) {
	return a.resolve(ctx, ids, func(ctx context.Context, events []feed.Event) ([]state.State, error) {
		return a.feed.StatesAcrossTenants(ctx, events, a.scope.Tenants...)
	})
}

func (a access) resolve(ctx context.Context, ids []int64, read func(context.Context, []feed.Event) ([]state.State, error)) (map[int64]eventState, error) {
	for _, id := range ids {
		if id < 0 {
			return nil, fault.ErrInvalid.New("the event id is %d; it must not be negative", id)
		}
	}
	events, err := a.feed.Get(ctx, ids...)
	if err != nil {
		return nil, err
	}
	visible := a.visible()
	events = slices.DeleteFunc(events, func(e feed.Event) bool { return !visible.Match(&e) })
	states, err := read(ctx, events)
	if err != nil {
		return nil, err
	}
	found := make(map[int64]eventState, len(events))
	for i, e := range events {
		found[e.ID] = eventState{event: e, state: states[i]}
	}
	return found, nil
}

func (a access) describe(ctx context.Context, types ...string) (feed.Description, error) {
	d, err := a.feed.DescribeTypes(ctx, types, a.scope.Tenants)
	d.Types = slices.DeleteFunc(d.Types, func(t feed.Type) bool { return !a.seesType(t.Name) })
	maps.DeleteFunc(d.Tracked, func(name string, _ feed.Tracking) bool { return !a.seesType(name) })
	return d, err
}

func (a access) entities(ctx context.Context, q feed.EntityQuery) (feed.EntityPage, error) {
	f, err := a.filter(feed.Filter{Types: []string{q.Type}, Tenants: q.Tenants})
	if err != nil {
		return feed.EntityPage{}, err
	}
	q.Tenants = f.Tenants
	return a.feed.Entities(ctx, q)
}

// owner names the caller among the feed's consumers. Scopes without a name are told apart by what they allow.
func (a access) owner() string {
	if a.scope.Name != "" || a.seesAll() {
		return a.scope.Name
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q", a.scope.Types, a.scope.Tenants))
	return fmt.Sprintf("scope-%x", digest[:12])
}

func (a access) seesAll() bool { return a.scope.Types == nil && a.scope.Tenants == nil }

// covers says that the caller may see every event that f selects, and so counts and errors about them.
func (a access) covers(f feed.Filter) bool {
	within := func(asked, allowed []string) bool {
		forbidden := func(v string) bool { return !slices.Contains(allowed, v) }
		return allowed == nil || len(asked) > 0 && (slices.Equal(asked, allowed) || !slices.ContainsFunc(asked, forbidden))
	}
	return within(f.Types, a.scope.Types) && within(f.Tenants, a.scope.Tenants)
}

func (a access) newReporter(ctx context.Context, who feed.Identity) (_ host.Reporter, err error) {
	if who.Filter, err = a.filter(who.Filter); err != nil {
		return nil, err
	}
	who.Owner = a.owner()
	return host.NewReporter(ctx, a.feed, who)
}

// seesConsumer lets a limited caller see its own consumers, and an admin others', within its scope.
func (a access) seesConsumer(who feed.Identity) bool {
	return a.covers(who.Filter) && (a.seesAll() || a.scope.Admin || who.Owner == a.owner())
}

func (a access) consumers(ctx context.Context) ([]feed.Consumer, error) {
	all, err := a.feed.Consumers(ctx)
	return slices.DeleteFunc(all, func(c feed.Consumer) bool { return !a.seesConsumer(c.Identity) }), err
}

// forget returns false if there is no such consumer or, alike, the caller may not see it.
func (a access) forget(ctx context.Context, owner, name string) (bool, error) {
	all, err := a.consumers(ctx)
	if err != nil || !slices.ContainsFunc(all, func(c feed.Consumer) bool { return !c.Connection && c.Owner == owner && c.Name == name }) {
		return false, err
	}
	return true, a.feed.ForgetConsumer(ctx, owner, name)
}

func (a access) mayChange() error {
	if !a.scope.Admin {
		return fault.ErrPermissionDenied.New("this needs an admin's token")
	}
	return nil
}

// mayOperate guards sources, sinks and dead letters, whose errors and events can be of any type and tenant.
func (a access) mayOperate() error {
	if !a.seesAll() {
		return fault.ErrPermissionDenied.New("sinks and dead letters need a token that is not limited to some types or tenants")
	}
	return nil
}

// seesPrivate guards the names of the tables and columns that are not published.
func (a access) seesPrivate() bool { return a.seesAll() && a.scope.Admin }

// tables leaves out the types that the caller may not see and, but for an admin of the whole feed, whatever
// could name something private. A pattern's warnings go to whoever has them in the status.
func (a access) tables(ctx context.Context) ([]feed.HostTable, error) {
	all, err := a.feed.Tables(ctx)
	if a.seesPrivate() {
		return all, err
	}
	var visible []feed.HostTable
	for _, t := range all {
		share := feed.HostTable{Name: t.Name}
		if a.seesAll() {
			share.Warnings = t.Warnings
		}
		for _, tracked := range t.Types {
			tracked.Tenant, tracked.SoftDelete, tracked.Where = "", "", ""
			if a.scope.Tenants != nil {
				tracked.Backfill.Rows = 0 // counts the rows of all tenants
			}
			if a.seesType(tracked.Type) {
				share.Types = append(share.Types, tracked)
			}
		}
		if len(share.Types)+len(share.Warnings) > 0 {
			visible = append(visible, share)
		}
	}
	return visible, err
}

func (a access) mayBackfill() error {
	if a.scope.Tenants != nil {
		return fault.ErrPermissionDenied.New("a backfill covers every tenant, so it needs a token that is not limited to some")
	}
	return a.mayChange()
}

func (a access) startBackfill(ctx context.Context, entityType string) error {
	if err := a.mayBackfill(); err != nil {
		return err
	}
	if _, err := narrow("entity type", []string{entityType}, a.scope.Types); err != nil {
		return err
	}
	return a.feed.StartBackfill(ctx, entityType)
}

func (a access) status(ctx context.Context, limits StatusLimits) (status.Status, error) {
	f, err := a.feed.Status(ctx, a.scope.Tenants...)
	if err != nil {
		return status.Status{}, err
	}
	consumers, err := a.consumers(ctx)
	if err != nil {
		return status.Status{}, err
	}
	var around status.ConnectorStatus
	if a.seesAll() {
		if a.connectors != nil {
			around, err = a.connectors.Status(ctx)
		}
		return newStatus(f, consumers, around, limits), err
	}
	f.Waiting = feed.Backlog{}
	f.PatternWarnings = nil
	f.Types = slices.DeleteFunc(f.Types, func(t feed.Type) bool { return !a.seesType(t.Name) })
	for i := 0; i < len(f.Tracked) && a.scope.Tenants != nil; i++ {
		f.Tracked[i].Backfill.Rows = 0 // counts the rows of all tenants
	}
	s := newStatus(f, consumers, around, limits)
	s.Waiting = nil
	return s, nil
}

func (a access) history(ctx context.Context, q feed.HistoryQuery) (_ feed.HistoryPage, err error) {
	if q.Filter, err = a.filter(q.Filter); err != nil {
		return feed.HistoryPage{}, err
	}
	return a.feed.History(ctx, q)
}

func (a access) rates(ctx context.Context, window time.Duration) (feed.Rates, error) {
	return a.feed.Rates(ctx, a.visible(), window)
}

// event returns false for one that does not exist and, alike, for one that the caller may not see.
func (a access) event(ctx context.Context, id int64) (feed.Event, bool, error) {
	events, err := a.feed.Get(ctx, id)
	visible := a.visible()
	if err != nil || len(events) == 0 || !visible.Match(&events[0]) {
		return feed.Event{}, false, err
	}
	return events[0], true, nil
}
