package host

import (
	"context"

	"github.com/outfeed/outfeed/internal/shard"
	"github.com/outfeed/outfeed/internal/status"
)

// Progress is what a reader says of itself.
type Progress struct {
	// Checkpoint is the id up to which it has handled everything, or -1 if it cannot tell.
	Checkpoint int64
	// LastSent is the id of the last event sent to a connection.
	LastSent int64
	// Subscribed says that its subscription is open.
	Subscribed bool
	// Error is its present failure, if any. Attempts counts its sink's failures in a row.
	Error    string
	Attempts int
	// Standby says that other copies deliver. Slowest is set in a group, to the shard that Checkpoint is of.
	Standby bool
	Slowest shard.Shard
	// Copy is set by a mirror of tracked types.
	Copy status.Copy
}

// Reporter keeps a reader in the feed's list of consumers.
type Reporter interface {
	// Report replaces the reader's progress, but keeps its last error. It never waits for the database.
	Report(Progress)
	// Ended is closed when the feed's Run ends, after which nothing is stored.
	Ended() <-chan struct{}
	// Leave lists a consumer as disconnected, and removes a connection.
	Leave()
}

// Lister is a *feed.Feed, whose Identity is feed.Identity.
type Lister[Identity any] interface {
	hostReporter(ctx context.Context, who Identity) (Reporter, error)
}

func (c *Carrier[Identity]) hostReporter(ctx context.Context, who Identity) (Reporter, error) {
	return c.newReporter(ctx, who)
}

// NewReporter lists a reader as present until Leave. The feed's Run stores what it reports. The error is
// feed.ErrLimit if the feed knows too many consumers already.
func NewReporter[Identity any](ctx context.Context, f Lister[Identity], who Identity) (Reporter, error) {
	return f.hostReporter(ctx, who)
}
