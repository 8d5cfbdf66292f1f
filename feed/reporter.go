package feed

import (
	"context"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/status"
)

// Limits on what the feed remembers of its consumers.
const (
	maxConsumers         = 2000
	maxConsumersPerOwner = 500
	maxReportedFilter    = 16 << 10
)

// Identity says who reads the feed, and what.
type Identity struct {
	// Name is a consumer's own, or a connection's remote address.
	Name string
	// Owner is the name of the reader's token. Consumers of different owners never share a record.
	Owner string
	// Connection marks a reader that has no name and does not report. It is listed only while it lasts.
	Connection bool
	Filter     Filter
}

// Copy is the phase of a mirror, "filling", "catching up" or "consistent", and the instant that its tables show.
type Copy = status.Copy

// report is the stored form of a reader.
type report struct {
	Types      []string  `json:"types,omitempty"`
	EventTypes []string  `json:"event_types,omitempty"`
	Tenants    []string  `json:"tenants,omitempty"`
	Entities   []string  `json:"entities,omitempty"`
	Changed    []string  `json:"changed,omitempty"`
	Checkpoint int64     `json:"checkpoint"`
	LastSent   int64     `json:"last_sent,omitempty"`
	Moved      time.Time `json:"moved"`
	Subscribed bool      `json:"subscribed"`
	Attempts   int       `json:"attempts,omitempty"`
	Error      string    `json:"error,omitempty"`
	ErrorAt    time.Time `json:"error_at,omitzero"`
	Standby    bool      `json:"standby,omitempty"`
	Slowest    Shard     `json:"slowest,omitzero"`
	Copy       Copy      `json:"copy,omitzero"`
}

func (r report) filter() Filter {
	return Filter{Types: r.Types, EventTypes: r.EventTypes, Tenants: r.Tenants, Entities: r.Entities, Changed: r.Changed}
}

func (r report) grouped() bool { return r.Slowest.Count > 1 }

func (r report) troubled() bool { return r.Attempts > 0 || r.grouped() && !r.Subscribed && !r.Standby }

// outranks says that a present copy's report tells more of the consumer than another's. Each copy of a group
// reports the same checkpoint, and only its own trouble. Elsewhere the copy that delivers is the last to have
// moved or taken over: one whose server was killed may have got further.
func outranks(row, otherRow reporting.Row[report]) bool {
	r, other := row.Report, otherRow.Report
	switch {
	case row.Silent != otherRow.Silent:
		return otherRow.Silent
	case r.Standby != other.Standby:
		return other.Standby
	case r.grouped() && r.Attempts != other.Attempts:
		return r.Attempts > other.Attempts
	case r.grouped() && r.Subscribed != other.Subscribed:
		return other.Subscribed
	}
	return r.Moved.After(other.Moved)
}

// reporter keeps a reader in the list of [Feed.Consumers]. Package api makes one for each client.
type reporter struct {
	member *reporting.Member[report]
	life   context.Context
}

// newReporter is [host.NewReporter].
func (f *Feed) newReporter(ctx context.Context, who Identity) (host.Reporter, error) {
	r := report{
		Types: who.Filter.Types, EventTypes: who.Filter.EventTypes, Tenants: who.Filter.Tenants, Entities: who.Filter.Entities,
		Changed: who.Filter.Changed,
		Moved:   time.Now().UTC(),
	}
	if err := who.check(); err != nil {
		return nil, err
	}
	key, list := reporting.Key{Owner: who.Owner, Name: who.Name}, f.connections
	if !who.Connection {
		list = f.consumers
		known, err := shared(ctx, f.reads, func(ctx context.Context) ([]reporting.Row[report], error) { return list.Read(ctx, &key) })
		if err != nil {
			return nil, err
		}
		if len(known) > 0 {
			last := known[0].Report
			if r.Checkpoint = last.Checkpoint; sameFilter(last.filter(), who.Filter) { // else the error may be about events that are not this filter's
				r.Error, r.ErrorAt = last.Error, last.ErrorAt
			}
		} else if err := f.roomFor(ctx, key); err != nil {
			return nil, err
		}
	}
	member := list.Join(key, r)
	if member == nil {
		return nil, fault.ErrLimit.New("a server lists at most %d readers, and %d of one token", reporting.MaxMembers, maxConsumersPerOwner)
	}
	return &reporter{member: member, life: f.life}, nil
}

func filterJSON(f Filter) string {
	text, _ := json.Marshal(report{Types: f.Types, EventTypes: f.EventTypes, Tenants: f.Tenants, Entities: f.Entities, Changed: f.Changed})
	return string(text)
}

func sameFilter(a, b Filter) bool { return filterJSON(a) == filterJSON(b) }

func (who Identity) check() error {
	for _, text := range []string{who.Name, who.Owner} {
		if len(text) > 255 || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return fault.ErrInvalid.New("the name %.40q must be up to 255 bytes of UTF-8 without NUL", text)
		}
	}
	if who.Name == "" {
		return fault.ErrInvalid.New("the consumer's name is empty")
	}
	if size := len(filterJSON(who.Filter)); size > maxReportedFilter {
		return fault.ErrLimit.New("the filter takes %d bytes; the limit for a report is %d", size, maxReportedFilter)
	}
	return checkFilter(who.Filter)
}

func (f *Feed) roomFor(ctx context.Context, key reporting.Key) error {
	stored, err := shared(ctx, f.reads, f.consumers.Keys)
	if err != nil {
		return err
	}
	others, owned := map[reporting.Key]bool{}, 0
	for _, k := range append(stored, f.consumers.Local()...) {
		if k != key && !others[k] {
			if others[k] = true; k.Owner == key.Owner {
				owned++
			}
		}
	}
	if len(others) >= maxConsumers || owned >= maxConsumersPerOwner {
		return fault.ErrLimit.New("the feed lists at most %d consumers, and %d of one token; forget those that are gone", maxConsumers, maxConsumersPerOwner)
	}
	return nil
}

func (rep *reporter) Report(p host.Progress) {
	rep.member.Update(func(r *report) {
		if p.Checkpoint >= 0 && p.Checkpoint != r.Checkpoint {
			r.Checkpoint, r.Moved = p.Checkpoint, time.Now().UTC()
		}
		if r.Standby && !p.Standby {
			r.Moved = time.Now().UTC()
		}
		r.Copy, r.Standby, r.Slowest = p.Copy, p.Standby, p.Slowest
		if text := reporting.Clip(p.Error); text != "" && (text != r.Error || p.Attempts != r.Attempts) {
			r.Error, r.ErrorAt = text, time.Now().UTC()
		}
		r.LastSent, r.Subscribed, r.Attempts = p.LastSent, p.Subscribed, max(0, p.Attempts)
	})
}

func (rep *reporter) Ended() <-chan struct{} { return rep.life.Done() }

func (rep *reporter) Leave() { rep.member.Leave() }
