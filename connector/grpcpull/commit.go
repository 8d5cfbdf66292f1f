package grpcpull

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// writer is a source's way into the database.
type writer struct {
	source      string
	feed        *feed.Feed
	db          sourcedb.DB
	health      *health
	turns       *semaphore.Weighted
	dedupWindow time.Duration
	maxBackoff  time.Duration
}

// partition is a partition's row, as the holder of its lease last wrote it.
type partition struct {
	*writer
	name    string
	lease   *lease.Lease
	offset  string
	commits int64
}

// open reads where a partition resumes.
func (w *writer) open(ctx context.Context, name string, l *lease.Lease) (*partition, error) {
	p := &partition{writer: w, name: name, lease: l}
	return p, p.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, w.db.Q(`
			insert into outfeed.source_offsets (source, partition) values ($1, $2)
			on conflict (source, partition) do update set source = excluded.source returning position, commits`),
			w.source, name).Scan(&p.offset, &p.commits)
	})
}

// transact runs fn behind the lease's fence until it commits, the lease is lost or ctx ends.
func (p *partition) transact(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	for wait := pace.Backoff(p.maxBackoff); ; {
		if err := p.turns.Acquire(ctx, 1); err != nil {
			return err
		}
		err := p.db.Commit(ctx, func(ctx context.Context, tx *sql.Tx) error {
			if err := p.lease.Fence(ctx, tx); err != nil {
				return err
			}
			return fn(ctx, tx)
		})
		p.turns.Release(1)
		if errors.Is(err, lease.ErrLost) || err != nil && ctx.Err() != nil {
			return err
		}
		p.health.set(activity{p.name, "commit"}, err)
		if err == nil || pace.Sleep(ctx, wait.NextBackOff()) != nil {
			return err
		}
	}
}

// commitAll commits what the queue holds until it is closed and empty. With an error it returns the batch that failed.
func (p *partition) commitAll(ctx context.Context, q *queue) (Page, error) {
	for {
		batch, done, ok := q.take()
		if !ok {
			return Page{}, nil
		}
		if err := p.commit(ctx, batch); err != nil {
			return batch, err
		}
		done()
	}
}

func (p *partition) commit(ctx context.Context, batch Page) error {
	var rejects []error
	attempted := false
	err := p.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		// The lock waits for an earlier attempt that the database is still committing.
		query := p.db.Locking(`select commits from outfeed.source_offsets where source = $1 and partition = $2`)
		var commits int64
		err := tx.QueryRowContext(ctx, p.db.Q(query), p.source, p.name).Scan(&commits)
		switch {
		case err != nil && !errors.Is(err, sql.ErrNoRows):
			return err
		case attempted && commits == p.commits+1: // only the answer to our last attempt was lost
			return nil
		case err != nil || commits != p.commits: // a restore or an operator moved the row: start again from it
			return lease.ErrLost
		}
		attempted = true
		if rejects, err = p.write(ctx, tx, batch.Items); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, p.db.Q(`update outfeed.source_offsets set position = $3, commits = commits + 1
			where source = $1 and partition = $2`), p.source, p.name, batch.Offset)
		return err
	})
	if err != nil {
		return err
	}
	p.commits++
	for _, cause := range rejects {
		p.health.rejected(p.name, cause)
	}
	return nil
}

// write appends the items that are new and valid, and returns why it set others aside.
func (p *partition) write(ctx context.Context, tx *sql.Tx, items []Item) (rejects []error, err error) {
	keys := make([]sourcedb.Key, len(items))
	for i := range items {
		keys[i] = sourcedb.NewKey(items[i].Key, p.source, p.name)
	}
	repeat, err := p.db.Claim(ctx, tx, keys, p.dedupWindow)
	if err != nil {
		return nil, err
	}
	var seenAgain []sourcedb.Key
	events := make([]feed.Event, 0, len(items))
	for i, item := range items {
		if repeat[i] {
			seenAgain = append(seenAgain, keys[i])
		} else if cause := cmp.Or(item.Err, item.Event.Validate()); cause == nil {
			events = append(events, item.Event)
		} else {
			rejects = append(rejects, cause)
			if err := p.reject(ctx, tx, item.Event, cause); err != nil {
				return nil, err
			}
		}
	}
	if err := p.db.Extend(ctx, tx, seenAgain, p.dedupWindow); err != nil {
		return nil, err
	}
	return rejects, p.feed.AppendSQL(ctx, tx, events...)
}

// reject sets an event aside, with the names by which erasure finds it.
func (p *partition) reject(ctx context.Context, tx *sql.Tx, e feed.Event, cause error) error {
	const insert = `insert into outfeed.source_rejects (source, partition, cause, payload, entity_type, entity_id, event_type, tenant_id)
		values ($1, $2, $3, $4, $5, $6, $7, $8)`
	_, err := tx.ExecContext(ctx, p.db.Q(insert), p.source, p.name, sqldb.Storable(cause.Error()), e.Payload,
		sqldb.Storable(e.EntityType), sqldb.Storable(e.EntityID), sqldb.Storable(e.Type), sqldb.Storable(e.TenantID))
	return err
}
