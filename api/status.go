package api

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/status"
)

// Status is the answer of GET /v1/status: a feed, what surrounds it, and what needs attention.
type Status = status.Status

// StatusLimits are the ages at which waiting becomes an alert.
type StatusLimits = status.Limits

// Connectors are the sources, sinks and dead letters around a feed. A *connector.Runner is one.
type Connectors = status.Connectors

// WithConnectors shows sources, sinks and dead letters in the status and on the dashboard, and lets an
// admin replay, rewind, retry and drop.
func WithConnectors(c Connectors) Option { return func(o *options) { o.connectors = c } }

// ReadStatus returns what `outfeed status` shows, and changes nothing. connectors may be nil.
func ReadStatus(ctx context.Context, f *feed.Feed, connectors Connectors, limits StatusLimits) (Status, error) {
	return access{feed: f, connectors: connectors}.status(ctx, limits)
}

func backlogOf(b feed.Backlog) status.Backlog {
	return status.Backlog{Events: b.Count, More: b.More, Seconds: b.Age.Seconds()}
}

// newStatus puts the parts together, and judges them. No list in it is nil.
func newStatus(f feed.Status, consumers []feed.Consumer, connectors status.ConnectorStatus, limits status.Limits) status.Status {
	s := status.Status{
		Name: f.Name, Time: time.Now().UTC(), Head: f.Head, Waiting: new(backlogOf(f.Waiting)),
		Types: []status.Type{}, Consumers: []status.Consumer{},
		ConnectorStatus: status.ConnectorStatus{
			Sources: append([]status.Connector{}, connectors.Sources...), Sinks: append([]status.Connector{}, connectors.Sinks...),
			DeadLetters: append([]status.LetterCount{}, connectors.DeadLetters...),
		},
	}
	for _, stored := range f.Types {
		t := status.Type{Name: stored.Name, Floor: stored.Floor}
		for _, tracked := range f.Tracked {
			if tracked.Type == t.Name {
				t.Table, t.Problem, t.Backfill, t.BackfillRows = tracked.TableName, tracked.Problem, string(tracked.Backfill.Status), tracked.Backfill.Rows
				t.Disagreement = tracked.Disagreement
				t.Pattern = tracked.Pattern
			}
		}
		s.Types = append(s.Types, t)
	}
	for _, w := range f.PatternWarnings {
		s.PatternWarnings = append(s.PatternWarnings, status.PatternWarning(w))
	}
	for _, c := range consumers {
		s.Consumers = append(s.Consumers, status.Consumer{
			Name: c.Name, Owner: c.Owner, Connection: c.Connection, State: c.State,
			Types: c.Filter.Types, EventTypes: c.Filter.EventTypes, Tenants: c.Filter.Tenants, Entities: c.Filter.Entities,
			Changed:    c.Filter.Changed,
			Checkpoint: c.Checkpoint, LastSent: c.LastSent, Lag: backlogOf(c.Lag), Copies: c.Copies, Seen: c.Seen,
			LastError: c.LastError, LastErrorAt: c.LastErrorAt, Attempts: c.Attempts, Copy: c.Copy,
			SlowestShard: c.Slowest, PendingErasure: c.PendingErasure,
		})
	}
	s.Judge(limits)
	return s
}
