package feed

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/shard"
	"github.com/outfeed/outfeed/state"
)

// Limits on one request.
const (
	maxTypes        = 256
	maxFilterValues = 1024
	maxBatchEvents  = 4096
	maxBatchBytes   = 1 << 20
)

// Start says where a subscription begins. The zero value is the oldest event kept. Set at most one field.
type Start struct {
	// Cursor continues after a Batch. With an id of that batch and a dot before it, it continues after the id.
	Cursor string
	// After continues after an id. One that a restore has lost is ErrRewound. Only a cursor also covers state.
	After int64
	// Now begins at the head.
	Now bool
}

// Shard is one of Count parts of all entities, numbered from 0. The zero value is all of them.
type Shard = shard.Shard

// Subscription says which events to deliver, and how. The zero value replays and follows everything.
type Subscription struct {
	Filter Filter
	Start  Start
	// Shard leaves out the entities of a group's other shards.
	Shard Shard
	// TypeStarts gives entity types starts of their own. It does not go with cursors.
	TypeStarts map[string]Start

	// Since leaves out older events.
	Since time.Time
	// Until, if above 0, ends the subscription after this id. If compaction overtakes the subscription, and
	// may have kept only events beyond this id, it fails with ErrExpired.
	Until int64
	// UntilHead ends the subscription at the head that the feed has when it begins. If compaction overtakes
	// the subscription, it goes on to the events that were kept.
	UntilHead bool
	// FirstHead lets a subscription with UntilHead that resumes from a cursor keep its end: it is the Head
	// of the first Batch before the interruption.
	FirstHead int64

	// State fills Batch.States.
	State bool
	// StateAcrossTenants finds an entity that has another tenant than its event, if Filter includes that
	// tenant. Its state is then gone only if the subscription sees no such entity.
	StateAcrossTenants bool
	// OmitPayloads leaves out each event's payload, content type, metadata and changes, which is faster.
	OmitPayloads bool

	// MaxBatchEvents is 4096 by default and at most.
	MaxBatchEvents int
	// MaxBatchBytes is 256 KiB by default and 1 MiB at most. A larger event comes alone.
	MaxBatchBytes int
	// Heartbeat is the longest time without a batch: 5 s by default, from 50 ms to 1 min.
	Heartbeat time.Duration
}

// Batch is a step of a subscription. The first batch and heartbeats have no events.
type Batch struct {
	// Events are in id order. The slice is reused once the handler returns; its elements may be kept.
	// Their payloads and metadata are shared, so do not change them.
	Events []Event
	// States holds the state for each event, if the subscription asked for it.
	States []state.State
	// Cursor resumes after this batch.
	Cursor string
	// Position is the id that Cursor stands at. With a filter it can exceed the last event's.
	Position int64
	// Head is the highest id that the subscription knows of.
	Head int64
	// CaughtUp means that Position has reached Head.
	CaughtUp bool
	// TransactionContinues means that the transaction of the last event delivered, in this batch or
	// before it, may go on in the next one. It has ended once this is false, or an event has another TransactionID.
	TransactionContinues bool
	// Skips is set in the first batch, to the ranges of ids that are left out. They hold for the whole
	// subscription. Do not change them.
	Skips Skips

	// What CursorAfter needs: the cursor before it vouches for Position, and the epochs.
	base cursor
	view *view
}

// CursorAfter returns a cursor that resumes after Events[i]. For the last event it is Cursor.
func (b Batch) CursorAfter(i int) string {
	if i == len(b.Events)-1 {
		return b.Cursor
	}
	return b.base.at(b.Events[i].ID, b.view).String()
}

func (s Subscription) withDefaults() (Subscription, error) {
	s.MaxBatchEvents = cmp.Or(s.MaxBatchEvents, maxBatchEvents)
	s.MaxBatchBytes = cmp.Or(s.MaxBatchBytes, 256<<10)
	s.Heartbeat = cmp.Or(s.Heartbeat, 5*time.Second)
	err := cmp.Or(
		checkFilter(s.Filter),
		checkList("entity types", slices.Collect(maps.Keys(s.TypeStarts)), maxTypes),
		s.Start.check(),
		inRange("events per batch", s.MaxBatchEvents, 1, maxBatchEvents),
		inRange("bytes per batch", s.MaxBatchBytes, 1, maxBatchBytes),
		inRange("the heartbeat", s.Heartbeat, 50*time.Millisecond, time.Minute),
	)
	if err := s.Shard.Check(); err != nil {
		return s, fault.ErrInvalid.New("%v", err)
	}
	if s.Until < 0 {
		return s, fault.ErrInvalid.New("the last id is %d; it must not be negative", s.Until)
	}
	if s.FirstHead < 0 || s.FirstHead > 0 && !s.UntilHead {
		return s, fault.ErrInvalid.New("the first head is %d; it must not be negative, and goes only with an end at the head", s.FirstHead)
	}
	for _, start := range s.TypeStarts {
		if start.Cursor != "" || s.Start.Cursor != "" {
			return s, fault.ErrInvalid.New("a cursor does not go with starts by type")
		}
		err = cmp.Or(err, start.check())
	}
	return s, err
}

func (s Start) check() error {
	if s.After < 0 {
		return fault.ErrInvalid.New("the starting id is %d; it must not be negative", s.After)
	}
	if s.Now && s.After > 0 || s.Cursor != "" && (s.Now || s.After > 0) {
		return fault.ErrInvalid.New("start from only one of a cursor, an id and now")
	}
	return nil
}

func inRange[T int | time.Duration](what string, value, least, most T) error {
	if value < least || value > most {
		return fault.ErrLimit.New("%s must be from %v to %v, not %v", what, least, most, value)
	}
	return nil
}

func checkFilter(f Filter) error {
	if slices.Contains(f.Types, "*") || slices.Contains(f.Types, "") {
		return fault.ErrInvalid.New(`no entity type is "" or "*"; to get every type, name none`)
	}
	return errors.Join(
		checkList("entity types", f.Types, maxTypes),
		checkList("event types", f.EventTypes, maxTypes),
		checkList("changed columns", f.Changed, maxTypes),
		checkList("tenants", f.Tenants, maxFilterValues),
		checkList("entity ids", f.Entities, maxFilterValues),
	)
}

func checkList(what string, values []string, most int) error {
	if len(values) > most {
		return fault.ErrLimit.New("%d %s in one request; the limit is %d", len(values), what, most)
	}
	for _, v := range values {
		if !utf8.ValidString(v) || strings.ContainsRune(v, 0) {
			return fault.ErrInvalid.New("%.40q among the %s has NUL or invalid UTF-8", v, what)
		}
	}
	return nil
}
