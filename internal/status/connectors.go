package status

import (
	"context"
	"time"
)

// Connectors are the sources, sinks and dead letters around a feed. An error that is a *problem.Details
// reaches the operator as it is.
type Connectors interface {
	Status(ctx context.Context) (ConnectorStatus, error)
	// DeadLetters returns some of a consumer's dead letters above an event id, in id order, and what stands for all.
	DeadLetters(ctx context.Context, consumer string, after int64, limit int) ([]DeadLetter, SeenLetters, error)
	// ChangeDeadLetters retries or drops a consumer's letter for an event, or with 0 all, and counts them.
	ChangeDeadLetters(ctx context.Context, consumer string, id int64, drop bool) (int64, error)
	// DropSeenLetters drops those of a consumer's letters that it had when seen was read, and counts them.
	DropSeenLetters(ctx context.Context, consumer string, seen SeenLetters) (int64, error)
	// Replay begins to send a range to a sink again. Status tells how far it has come.
	Replay(ctx context.Context, sink string, from Start, until int64) error
	CancelReplay(ctx context.Context, sink string) error
	// Rewind moves a sink's checkpoint, forwards only if skip is set.
	Rewind(ctx context.Context, sink string, to Start, skip bool) (was, now int64, err error)
}

// Start is a place in history: where the feed stood at Since if that is set, and else after an id.
type Start struct {
	After int64
	Since time.Time
}

// ConnectorStatus holds the connectors of every replica.
type ConnectorStatus struct {
	Sources     []Connector   `json:"sources"`
	Sinks       []Connector   `json:"sinks"`
	DeadLetters []LetterCount `json:"dead_letters"`
}

// Connector is a source or a sink.
type Connector struct {
	ID          string    `json:"id"`
	Kind        string    `json:"kind"`
	State       State     `json:"state"`
	Since       time.Time `json:"since,omitzero"`
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`

	// Warning names the types that a sink reads and its producer does not know.
	Warning string `json:"warning,omitempty"`
	// Remote says that a sink reads another feed, whose ids Checkpoint and Head then are.
	Remote     bool  `json:"remote,omitempty"`
	Checkpoint int64 `json:"checkpoint,omitempty"`
	Head       int64 `json:"head,omitempty"`
	// DeadLetters counts those in the sink's own database.
	DeadLetters int64   `json:"dead_letters,omitempty"`
	Replay      *Replay `json:"replay,omitempty"`
	Copy        Copy    `json:"copy,omitzero"`
}

// ReplayState says whether a replay runs, or how it ended.
type ReplayState string

// The states of a replay. One whose events were all rejected has failed.
const (
	ReplayRunning   ReplayState = "running"
	ReplayFinished  ReplayState = "finished"
	ReplayCancelled ReplayState = "cancelled"
	ReplayFailed    ReplayState = "failed"
)

// Replay is a sink's latest replay.
type Replay struct {
	State ReplayState `json:"state"`
	Began time.Time   `json:"began"`
	// It sends the ids above After, up to Until, and has come to Position. Until is 0 if the feed cannot tell its head.
	After    int64 `json:"after"`
	Until    int64 `json:"until"`
	Position int64 `json:"position"`
	// Done and Total count the ids up to Position and Until, without skipped ones. Total is 0 if unknown.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
	// Of the events up to Position, the sink took Delivered, and Rejected became dead letters.
	Delivered int64 `json:"delivered"`
	Rejected  int64 `json:"rejected"`
	// Error is what holds it up, or what ended it.
	Error string `json:"error,omitempty"`
}

// LetterCount is the number of one consumer's dead letters.
type LetterCount struct {
	Consumer string `json:"consumer"`
	Count    int64  `json:"count"`
}

// SeenLetters stands for the dead letters that a consumer had at one time.
type SeenLetters struct {
	Count int64
	// Latest is when the last of them had failed.
	Latest time.Time
}

// DeadLetter is an event that a consumer gave up on.
type DeadLetter struct {
	EventID                                   int64
	Time                                      time.Time
	EntityType, EntityID, EventType, TenantID string

	Error    string
	Attempts int
	FailedAt time.Time
	// Retry says that it waits to be tried again.
	Retry bool
}
