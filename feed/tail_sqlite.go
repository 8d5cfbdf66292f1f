package feed

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// sqlite runs passes unwatched: no connection dies, and no pass is long.
type sqlite struct{}

func (s sqlite) passRunner(context.Context, *tail, sqldb.DB) (passRunner, error) { return s, nil }

func (sqlite) run(ctx context.Context, pass func(context.Context) error) error { return pass(ctx) }

// restAfter is not zero because waiting writers poll for the lock, and would never find it free.
func (sqlite) restAfter(step time.Duration) time.Duration { return step }
