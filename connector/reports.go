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
	// A killed replica's report counts as present for a minute, and one of trouble would outrank its
	// successor's. So a report of trouble is written every repeatEvery, and yields once it is staleAfter old.
	repeatEvery = 2 * time.Second
	staleAfter  = 3 * repeatEvery
	// tidyAfter is long enough for a connector that was taken out to be stored as gone.
	tidyAfter = 3 * time.Second
)

// report is the stored form of what one replica knows of a connector.
type report struct {
	Connector
	Replica string `json:"replica,omitempty"`
	// Repeat counts up while there is trouble, and is otherwise 0.
	Repeat int64 `json:"repeat,omitempty"`
}

// reports is what replicas tell each other through the feed's database.
type reports struct {
	db sqldb.DB
	// list is nil without a feed. The owner of a key is a Role.
	list    *reporting.List[report]
	replica string
}

func newReports(db sqldb.DB, config Config) *reports {
	r := &reports{db: db, replica: rand.Text()}
	if config.Feed != nil {
		r.list = &reporting.List[report]{DB: db, Role: "connector", Logger: config.Logger}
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
		next := report{Connector: account, Replica: r.replica}
		if account.State.Severity() != status.Healthy {
			next.Repeat = time.Now().UnixMilli() / repeatEvery.Milliseconds()
		}
		member.Update(func(stored *report) { *stored = next })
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
	rows, now, err := r.rows(ctx)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if row.Report.Replica == r.replica {
			continue
		}
		stale := row.Report.Repeat != 0 && now.Sub(row.Seen) > staleAfter
		a := account{Connector: row.Report.Connector, live: row.Present && !stale}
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

// rows returns the stored reports, and the time by the clock that dates them.
func (r *reports) rows(ctx context.Context) ([]reporting.Row[report], time.Time, error) {
	if r.list == nil {
		return nil, time.Time{}, nil
	}
	var now int64
	err := sqldb.WhileBusy(ctx, func() error { return r.db.Pool.QueryRowContext(ctx, "select "+r.db.Millis()).Scan(&now) })
	if err != nil {
		return nil, time.Time{}, err
	}
	rows, err := r.list.Read(ctx, nil)
	return rows, time.UnixMilli(now), err
}
