package status

import (
	"time"

	"github.com/outfeed/outfeed/internal/shard"
)

// Status is the output of `outfeed status --json` and of GET /v1/status.
type Status struct {
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// Health is the worst severity among the alerts, or Healthy.
	Health string  `json:"health"`
	Alerts []Alert `json:"alerts"`
	Head   int64   `json:"head"`
	// Waiting is absent for a caller who sees only part of the feed.
	Waiting *Backlog `json:"waiting,omitempty"`
	Types   []Type   `json:"types"`
	// PatternWarnings is absent for a caller who sees only part of the feed.
	PatternWarnings []PatternWarning `json:"pattern_warnings,omitempty"`
	Consumers       []Consumer       `json:"consumers"`
	ConnectorStatus
}

// Backlog is a feed.Backlog.
type Backlog struct {
	Events  int64   `json:"events"`
	More    bool    `json:"more"`
	Seconds float64 `json:"seconds"`
}

// Age is that of the oldest event.
func (b Backlog) Age() time.Duration { return time.Duration(b.Seconds * float64(time.Second)) }

// Type is an entity type. The fields from Table on are set if it is tracked.
type Type struct {
	Name         string `json:"name"`
	Floor        int64  `json:"floor"`
	Table        string `json:"table,omitempty"`
	Pattern      string `json:"pattern,omitempty"`
	Problem      string `json:"problem,omitempty"`
	Disagreement string `json:"disagreement,omitempty"`
	Backfill     string `json:"backfill,omitempty"`
	BackfillRows int64  `json:"backfill_rows,omitempty"`
}

// PatternWarning is a feed.PatternWarning.
type PatternWarning struct {
	Pattern string `json:"pattern"`
	Table   string `json:"table,omitempty"`
	Message string `json:"message"`
}

// Consumer is a feed.Consumer.
type Consumer struct {
	Name           string      `json:"name"`
	Owner          string      `json:"owner"`
	Connection     bool        `json:"connection"`
	State          State       `json:"state"`
	Types          []string    `json:"types,omitempty"`
	EventTypes     []string    `json:"event_types,omitempty"`
	Changed        []string    `json:"changed,omitempty"`
	Tenants        []string    `json:"tenants,omitempty"`
	Entities       []string    `json:"entities,omitempty"`
	Checkpoint     int64       `json:"checkpoint"`
	LastSent       int64       `json:"last_sent,omitempty"`
	Lag            Backlog     `json:"lag"`
	Copies         int         `json:"copies"`
	Seen           time.Time   `json:"seen"`
	LastError      string      `json:"last_error,omitempty"`
	LastErrorAt    time.Time   `json:"last_error_at,omitzero"`
	Attempts       int         `json:"attempts,omitempty"`
	PendingErasure int64       `json:"pending_erasure,omitempty"`
	SlowestShard   shard.Shard `json:"slowest_shard,omitzero"`
	Copy           Copy        `json:"copy,omitzero"`
}
