// Package grpcpull copies the responses of a gRPC method into the feed. It follows a server stream or
// polls a unary method, and commits each response's offset with its events, so that a restart neither
// loses nor repeats one. Replicas share out the partitions, and take over those of one that dies.
package grpcpull

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/pace"
)

const (
	// drainTime is how long a partition that is told to stop may go on committing what it has received.
	drainTime = 3 * time.Second
)

// Source pulls from one method.
type Source[Req, Resp any] struct {
	config   Config[Req, Resp]
	leases   lease.Table
	writer   *writer
	health   *health
	backlogs *backlogs
}

// New checks config and migrates the sources' tables in the feed's database. It starts nothing.
func New[Req, Resp any](ctx context.Context, f *feed.Feed, config Config[Req, Resp]) (*Source[Req, Resp], error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	db, err := sourcedb.Open(ctx, f)
	if err == nil {
		err = lease.Check(ctx, db.DB)
	}
	if err != nil {
		return nil, fmt.Errorf("opening source %s: %w", config.ID, err)
	}
	h := &health{log: config.Logger, notify: config.OnHealth, failing: map[activity]error{}}
	return &Source[Req, Resp]{
		config: config,
		leases: lease.Table{DB: db.DB, Name: "outfeed.source_leases", Logger: config.Logger},
		writer: &writer{
			source: config.ID, feed: f, db: db, health: h, turns: semaphore.NewWeighted(db.Writers()),
			dedupWindow: config.DedupWindow, maxBackoff: config.MaxBackoff,
		},
		health:   h,
		backlogs: &backlogs{byPartition: map[string]backlog{}},
	}, nil
}

// Run pulls this replica's share of the partitions until ctx ends, and then returns nil. It retries
// when the server or the database fails. A permanent status in any partition stops them all: Run
// commits what it has received and returns an error from which status.Code reads the code.
func (s *Source[Req, Resp]) Run(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() { s.writer.db.Forget(ctx, s.config.Logger) })
	return s.leases.Share(ctx, s.config.ID, s.config.Partitions, func(ctx context.Context, name string, l *lease.Lease) error {
		defer s.health.forget(name)
		if err := s.pull(ctx, name, l); err != nil {
			return fmt.Errorf("partition %s: %w", name, err)
		}
		return nil
	})
}

// pull runs a partition for one term of its lease.
func (s *Source[Req, Resp]) pull(ctx context.Context, name string, l *lease.Lease) error {
	p, err := s.writer.open(ctx, name, l)
	if err == nil {
		err = s.backlogs.commit(ctx, p)
	}
	if err != nil {
		return err
	}
	s.config.Logger.Info("pulling", "partition", name, "offset", p.offset)

	// A stream without offsets will not send again what is queued, so committing outlasts ctx a little.
	committing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	receiving, stop := context.WithCancel(ctx)
	q, from := newQueue(s.config.QueueCapacity), Position{name, p.offset}
	var background sync.WaitGroup
	var receiveErr error
	background.Go(func() {
		receiveErr = s.receive(receiving, from, q)
		q.close()
		<-receiving.Done()
		_ = pace.Sleep(committing, drainTime)
		abandon()
	})
	failed, err := p.commitAll(committing, q)
	stop()
	abandon()
	background.Wait()
	if err != nil {
		s.backlogs.keep(p, append([]Page{failed}, q.rest()...))
	}
	if errors.Is(err, lease.ErrLost) {
		return err
	}
	return receiveErr
}
