package feed

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// dialect is how the feed's loops differ from one kind of database to the next.
type dialect interface {
	passRunner(ctx context.Context, t *tail, db sqldb.DB) (passRunner, error)
	// restAfter is how long to leave the database to the host, after a backfill's step of some length.
	restAfter(step time.Duration) time.Duration
}

var dialects = map[string]dialect{"postgres": postgres{}, "sqlite": sqlite{}}

// passRunner runs passes, one at a time.
type passRunner interface {
	run(ctx context.Context, pass func(context.Context) error) error
}
