// Package ops is what `outfeed status` and the dashboard have in common: one account of a feed with a
// verdict on it, and the interface by which the binary adds its sources and sinks.
package ops

import (
	"context"
	"net/http"
	"time"

	"github.com/outfeed/outfeed/feed"
)

// Connectors are the sources, sinks and dead letters around a feed. An error that is a *problem.Details
// reaches the operator as it is.
type Connectors interface {
	Status(ctx context.Context) (ConnectorStatus, error)
	// DeadLetters returns some of a consumer's dead letters above an event id, in id order.
	DeadLetters(ctx context.Context, consumer string, after int64, limit int) ([]DeadLetter, error)
	// ChangeDeadLetters retries or drops a consumer's letter for an event, or with 0 all, and counts them.
	ChangeDeadLetters(ctx context.Context, consumer string, id int64, drop bool) (int64, error)
	// Replay begins to send a range to a sink again. Status tells how far it has come.
	Replay(ctx context.Context, sink string, from Start, until int64) error
	CancelReplay(sink string) error
	// Rewind moves a sink's checkpoint, forwards only if skip is set, and returns the new one.
	Rewind(ctx context.Context, sink string, to Start, skip bool) (int64, error)
}

type connectorsKey struct{}

// Provide is middleware that hands c to the API's handler, which so needs no public option for them.
func Provide(c Connectors) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), connectorsKey{}, c)))
		})
	}
}

// ConnectorsOf returns a request's connectors, or nil if the feed is embedded in a service.
func ConnectorsOf(ctx context.Context) Connectors {
	c, _ := ctx.Value(connectorsKey{}).(Connectors)
	return c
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

// The states of a connector.
const (
	Running = "running"
	// Standby waits for a lease.
	Standby = "standby"
	// Retrying has failed, and tries again.
	Retrying = "retrying"
	// Disconnected is a sink that cannot reach its feed.
	Disconnected = "disconnected"
	// Stuck is a sink that has failed three times in a row.
	Stuck = "stuck"
	// Stopped waits for an operator.
	Stopped  = "stopped"
	Finished = "finished"
	// Down means that no server runs it.
	Down = "down"
)

// Connector is a source or a sink. It is also the form in which a server stores one.
type Connector struct {
	ID          string    `json:"id"`
	Kind        string    `json:"kind"`
	State       string    `json:"state"`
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
}

// Replay is the latest replay that a running server was asked for.
type Replay struct {
	// State is "running", "finished", "cancelled" or "failed".
	State    string    `json:"state"`
	Began    time.Time `json:"began"`
	After    int64     `json:"after"`
	Until    int64     `json:"until"`
	Position int64     `json:"position"`
	// Done and Total count the ids up to Position and Until, without skipped ones. Total is 0 if unknown.
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
	Error string `json:"error,omitempty"`
}

// LetterCount is the number of one consumer's dead letters.
type LetterCount struct {
	Consumer string `json:"consumer"`
	Count    int64  `json:"count"`
}

// DeadLetter is an event that a consumer gave up on.
type DeadLetter struct {
	Event    feed.Event
	Error    string
	Attempts int
	FailedAt time.Time
	// Retry says that it waits to be tried again.
	Retry bool
}
