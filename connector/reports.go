package connector

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/status"
)

const (
	reportEvery = 500 * time.Millisecond
	// tidyAfter is long enough for a connector that was taken out to be stored as gone.
	tidyAfter = 3 * time.Second
)

// report is the stored form of what one replica knows of a connector.
type report struct {
	Connector
	Replica string `json:"replica,omitempty"`
}

func (r report) troubled() bool { return r.State.Severity() != status.Healthy }

// reports is what replicas tell each other through the feed's database.
type reports struct {
	// list is nil without a feed. The owner of a key is a Role.
	list    *reporting.List[report]
	replica string
}

func newReports(db sqldb.DB, config Config) *reports {
	r := &reports{replica: rand.Text()}
	if config.Feed != nil {
		r.list = &reporting.List[report]{DB: db, Role: "connector", Troubled: report.troubled, Logger: config.Logger}
	}
	return r
}

func (w *worker) key() reporting.Key { return reporting.Key{Owner: string(w.role), Name: w.id} }

// run keeps this replica's reports stored until ctx ends.
func (r *reports) run(ctx context.Context, current func() *workers) {
	if r.list == nil {
		return
	}
	writing, stopWriting := context.WithCancel(context.WithoutCancel(ctx))
	var writer sync.WaitGroup
	writer.Go(func() { r.list.Run(writing) })
	defer writer.Wait()
	defer stopWriting()

	members := map[*worker]*reporting.Member[report]{}
	defer func() { r.update(members) }()
	var joined *workers
	tidyAt := time.Now()
	for {
		all := current()
		// If the database does not answer, the next round tries again.
		if all != joined && r.join(ctx, all, members) == nil {
			if joined != nil {
				tidyAt = time.Now().Add(tidyAfter)
			}
			joined = all
		}
		if !tidyAt.IsZero() && !time.Now().Before(tidyAt) && r.tidy(ctx, all) == nil {
			tidyAt = time.Time{}
		}
		r.update(members)
		if pace.Sleep(ctx, reportEvery) != nil {
			return
		}
	}
}

// join makes members of exactly these workers. A new one takes its last error and position from the latest report.
func (r *reports) join(ctx context.Context, all *workers, members map[*worker]*reporting.Member[report]) error {
	rows, err := r.list.Read(ctx, nil)
	if err != nil {
		return err
	}
	latest := map[reporting.Key]Connector{}
	for _, row := range slices.Backward(rows) {
		latest[row.Key] = row.Report.Connector
	}
	for w, member := range members {
		if all.byID[w.id] != w {
			member.Leave()
			delete(members, w)
		}
	}
	for _, w := range all.list {
		if members[w] != nil {
			continue
		}
		w.amend(func(c *Connector) { inherit(c, latest[w.key()]) })
		account, _ := w.describe()
		member := r.list.Join(w.key(), report{Connector: account, Replica: r.replica})
		if member != nil {
			members[w] = member
		}
	}
	return nil
}

func inherit(c *Connector, last Connector) {
	if c.LastError == "" {
		c.LastError, c.LastErrorAt = last.LastError, last.LastErrorAt
	}
	if c.Head == 0 {
		c.Checkpoint, c.Head, c.DeadLetters = last.Checkpoint, last.Head, last.DeadLetters
	}
}

func (r *reports) update(members map[*worker]*reporting.Member[report]) {
	for w, member := range members {
		account, _ := w.describe()
		member.Update(func(stored *report) { stored.Connector = account })
	}
}

// tidy forgets the connectors that no replica runs, and that have been taken out of this one.
func (r *reports) tidy(ctx context.Context, all *workers) error {
	rows, err := r.list.Read(ctx, nil)
	if err != nil {
		return err
	}
	for i, row := range rows {
		w := all.byID[row.Name]
		if row.Present || i > 0 && rows[i-1].Key == row.Key || w != nil && w.key() == row.Key {
			continue
		}
		if err := r.list.Forget(ctx, row.Key); err != nil {
			return err
		}
	}
	return nil
}

// telling ranks the states that replicas give one connector: the last tells most.
var telling = []State{Down, Standby, Finished, Running, Retrying, Disconnected, Stuck, Stopped}

// account is one replica's word on a connector.
type account struct {
	Connector
	// live is false if the replica has gone, or has failed to repeat itself.
	live bool
}

func (a account) outranks(b account) bool {
	if a.live != b.live {
		return a.live
	}
	return slices.Index(telling, a.State) > slices.Index(telling, b.State)
}

// read returns the most telling account of each connector. This replica's own come from memory.
func (r *reports) read(ctx context.Context, own *workers) (map[reporting.Key]Connector, error) {
	best := map[reporting.Key]account{}
	for _, w := range own.list {
		c, _ := w.describe()
		best[w.key()] = account{Connector: c, live: c.State != Down}
	}
	rows, err := r.rows(ctx)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if row.Report.Replica == r.replica {
			continue
		}
		a := account{Connector: row.Report.Connector, live: row.Present && !row.Silent}
		if !row.Present {
			a.State, a.Since, a.Replay, a.Warning = Down, row.Seen, nil, ""
			a.Copy = a.Copy.Stopped()
		}
		known := best[row.Key]
		neverRan := known.Since.IsZero()
		if neverRan || a.outranks(known) {
			best[row.Key] = a
		}
	}
	all := make(map[reporting.Key]Connector, len(best))
	for key, a := range best {
		all[key] = a.Connector
	}
	return all, nil
}

func (r *reports) rows(ctx context.Context) ([]reporting.Row[report], error) {
	if r.list == nil {
		return nil, nil
	}
	return r.list.Read(ctx, nil)
}
