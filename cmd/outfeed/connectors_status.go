package main

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/ops"
	"github.com/outfeed/outfeed/internal/roster"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
)

// connectorBook is what the feed's database knows of sources, sinks and dead letters. Every server
// writes its own connectors there, so any replica, and `status` without one, can tell of all.
type connectorBook struct {
	config *config.File
	db     *gorm.DB
	// reports are owned by "source" or "sink".
	reports *roster.Roster[ops.Connector]

	mu      sync.Mutex
	letters *consumer.Store
}

func newConnectorBook(file *config.File, db *gorm.DB, log *slog.Logger) (*connectorBook, error) {
	d, err := sqldb.New(db, file.Schema)
	return &connectorBook{config: file, db: db, reports: &roster.Roster[ops.Connector]{DB: d, Role: "connector", Logger: log}}, err
}

// configured returns the file's connectors, as they are before any server has run them.
func (b *connectorBook) configured() map[roster.Key]ops.Connector {
	all := map[roster.Key]ops.Connector{}
	for _, c := range b.config.Sources {
		all[roster.Key{Owner: "source", Name: c.ID}] = ops.Connector{ID: c.ID, Kind: c.Kind, State: ops.Down}
	}
	for _, c := range b.config.Sinks {
		all[roster.Key{Owner: "sink", Name: c.ID}] = ops.Connector{ID: c.ID, Kind: c.Kind, State: ops.Down, Remote: c.From.URI != nil}
	}
	return all
}

// telling ranks the states that replicas give one connector: the last tells most.
var telling = []string{ops.Down, ops.Standby, ops.Finished, ops.Running, ops.Retrying, ops.Disconnected, ops.Stuck, ops.Stopped}

// Status implements ops.Connectors.
func (b *connectorBook) Status(ctx context.Context) (status ops.ConnectorStatus, err error) {
	rows, err := b.reports.Read(ctx, nil)
	if err != nil {
		return status, err
	}
	all := b.configured()
	for _, row := range slices.Backward(rows) {
		c, known := row.Report, all[row.Key]
		if !row.Present {
			c.State, c.Since, c.Replay = ops.Down, row.Seen, nil
		}
		if slices.Index(telling, c.State) < slices.Index(telling, known.State) {
			c, known = known, c
		}
		if known.Replay != nil && (c.Replay == nil || c.Replay.Began.Before(known.Replay.Began)) {
			c.Replay = known.Replay
		}
		all[row.Key] = c
	}
	counts, local, err := b.countLetters(ctx)
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b roster.Key) int { return cmp.Compare(a.Name, b.Name) }) {
		c := all[key]
		if key.Owner == "source" {
			status.Sources = append(status.Sources, c)
			continue
		}
		if !local[c.ID] && c.DeadLetters > 0 {
			counts[c.ID] = int(c.DeadLetters)
		}
		c.DeadLetters = int64(counts[c.ID])
		status.Sinks = append(status.Sinks, c)
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		status.DeadLetters = append(status.DeadLetters, ops.LetterCount{Consumer: name, Count: int64(counts[name])})
	}
	return status, err
}

// countLetters counts the dead letters in the feed's database, and says which consumers keep theirs there.
func (b *connectorBook) countLetters(ctx context.Context) (counts map[string]int, local map[string]bool, err error) {
	local = map[string]bool{}
	store, err := b.localLetters(ctx)
	if store == nil {
		return map[string]int{}, local, err
	}
	checkpoints, err := store.Checkpoints(ctx)
	for _, c := range checkpoints {
		local[c.Consumer] = true
	}
	counts, failure := store.CountDeadLetters(ctx)
	for name := range counts {
		local[name] = true
	}
	return counts, local, cmp.Or(err, failure)
}

// localLetters returns nil while the feed's database has no tables for consumers. It creates none.
func (b *connectorBook) localLetters(ctx context.Context) (*consumer.Store, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.letters != nil {
		return b.letters, nil
	}
	script, err := migrations.Consumer.Pending(ctx, b.db, b.config.Schema)
	if err == nil && script == "" {
		b.letters, err = consumer.OpenStore(ctx, b.db, b.config.Schema)
	}
	return b.letters, err
}

// report keeps this server's connectors in the book until ctx ends.
func (c *connectors) report(ctx context.Context) error {
	rows, err := c.reports.Read(ctx, nil)
	if err != nil {
		return err
	}
	configured := c.configured()
	for i, row := range rows {
		if i > 0 && rows[i-1].Key == row.Key {
			continue
		}
		if own, ok := configured[row.Key]; ok {
			last := row.Report
			own.LastError, own.LastErrorAt, own.Checkpoint, own.Head, own.DeadLetters = last.LastError, last.LastErrorAt, last.Checkpoint, last.Head, last.DeadLetters
			configured[row.Key] = own
		} else if !row.Present { // it has been taken out of the configuration
			if err := c.reports.Forget(ctx, row.Key); err != nil {
				return err
			}
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	for key, first := range configured {
		if member := c.reports.Join(key, c.describe(key, first)); member != nil {
			running.Go(func() { c.keepDescribing(ctx, key, member) })
		}
	}
	c.reports.Run(ctx)
	return nil
}

func (c *connectors) keepDescribing(ctx context.Context, key roster.Key, member *roster.Member[ops.Connector]) {
	var counted time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(500 * time.Millisecond):
		}
		member.Update(func(r *ops.Connector) { *r = c.describe(key, *r) })
		k, _ := c.sink(key.Name)
		if key.Owner != "sink" || k == nil || time.Since(counted) < 5*time.Second {
			continue
		}
		// Only the replica that delivers has the sink's own database open.
		if store := k.ownLetters.Load(); store != nil {
			counted = time.Now()
			limited, cancel := context.WithTimeout(ctx, 2*time.Second)
			if counts, err := store.CountDeadLetters(limited); err == nil {
				member.Update(func(r *ops.Connector) { r.DeadLetters = int64(counts[key.Name]) })
			}
			cancel()
		}
	}
}

var (
	taskStates = map[taskState]string{taskRunning: ops.Running, taskRetrying: ops.Retrying, taskFailed: ops.Stopped, taskFinished: ops.Finished}
	sinkStates = map[sinkState]string{
		sinkStandby: ops.Standby, sinkRunning: ops.Running, sinkDisconnected: ops.Disconnected, sinkBlocked: ops.Retrying, sinkStopped: ops.Stopped,
	}
)

// describe brings a report up to date from this server's memory.
func (c *connectors) describe(key roster.Key, r ops.Connector) ops.Connector {
	tasks := c.server.tasks.status()
	task := tasks[slices.IndexFunc(tasks, func(t taskStatus) bool { return t.role == key.Owner && t.id == key.Name })]
	state, failure, failedAt := taskStates[task.state], task.err, r.LastErrorAt
	if task.state == taskRetrying || task.state == taskFailed {
		failedAt = task.since
	}
	if k, _ := c.sink(key.Name); key.Owner == "sink" && k != nil {
		s := k.status()
		if task.state == taskRunning {
			state, failure, failedAt = sinkStates[s.state], s.lastErr, s.lastErrAt
		}
		if state == ops.Retrying && s.progress.Attempts >= 3 {
			state = ops.Stuck
		}
		if s.progress.Head > 0 {
			r.Checkpoint, r.Head = s.progress.Checkpoint, s.progress.Head
		}
		r.Replay = c.replayOf(key.Name)
	}
	if failure != nil {
		text := roster.Clip(failure.Error())
		if text != r.LastError && !failedAt.After(r.LastErrorAt) {
			failedAt = time.Now()
		}
		r.LastError, r.LastErrorAt = text, failedAt.UTC()
	}
	if state != r.State {
		r.State, r.Since = state, time.Now().UTC()
	}
	return r
}
