package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/ops"
	"github.com/outfeed/outfeed/internal/roster"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// connectorBook is what the feed's database knows of sources, sinks and dead letters. Every server
// writes its own connectors there, so any replica, and `status` without one, can tell of all.
type connectorBook struct {
	config *config.File
	db     *gorm.DB
	// reports are owned by "source" or "sink".
	reports *roster.Roster[ops.Connector]
	letters atomic.Pointer[consumer.Store]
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
			c.State, c.Since, c.Replay, c.Warning = ops.Down, row.Seen, nil, ""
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
	if store := b.letters.Load(); store != nil {
		return store, nil
	}
	store, err := consumer.AttachStore(ctx, b.db, b.config.Schema)
	if errors.Is(err, consumer.ErrNoStore) {
		return nil, nil
	}
	if err == nil {
		b.letters.Store(store)
	}
	return store, err
}
