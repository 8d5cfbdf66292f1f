// Package reporting shares, through the feed's database or a file beside it, what running parts say of themselves.
//
// A member's report lives in memory and may change at any rate. A process writes the changed reports of
// all its members together, at most once a second, and the unchanged ones every 20 s, or every 2 s if they
// tell of trouble. With no members it sends no query at all.
package reporting

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

const (
	flushEvery   = time.Second
	refreshEvery = 20 * time.Second
	// lifetime is how long the members of a process that died still count as present.
	lifetime = 3 * refreshEvery
	// A report of trouble is written every repeatEvery, and so its process is missed after silentAfter.
	repeatEvery = 2 * time.Second
	silentAfter = 3 * repeatEvery
	// MaxMembers bounds the members of one list in one process.
	MaxMembers = 2000
)

// Key names a member. Copies of one thing share a key.
type Key struct{ Owner, Name string }

// List holds the members of one role, whose reports are Ts. Set the exported fields before use.
type List[T any] struct {
	DB   sqldb.DB
	Role string
	// Transient removes a member that has gone, whose last report would otherwise stay.
	Transient bool
	// MaxPerOwner, if above 0, bounds the members of one owner in this process.
	MaxPerOwner int
	// Troubled, if set, picks the reports that would outrank those of other copies. See Row.Silent.
	Troubled func(T) bool
	Logger   *slog.Logger

	mu        sync.Mutex
	members   map[*Member[T]]struct{}
	owned     map[string]int
	refreshed time.Time
}

// Member is one running copy.
type Member[T any] struct {
	key     Key
	session string
	// Only the flush uses these.
	written   string
	writtenAt time.Time

	mu          sync.Mutex
	report      T
	dirty, left bool
}

// Join adds a member, or returns nil if the list, or its owner's share of it, is full.
func (r *List[T]) Join(key Key, report T) *Member[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.members) >= MaxMembers || r.MaxPerOwner > 0 && r.owned[key.Owner] >= r.MaxPerOwner {
		return nil
	}
	if len(r.members) == 0 {
		r.members, r.refreshed = map[*Member[T]]struct{}{}, time.Now()
		r.owned = map[string]int{}
	}
	m := &Member[T]{key: key, session: rand.Text(), report: report, dirty: true}
	r.members[m] = struct{}{}
	r.owned[key.Owner]++
	return m
}

// remove is called with the list's lock held.
func (r *List[T]) remove(m *Member[T]) {
	delete(r.members, m)
	r.owned[m.key.Owner]--
	if r.owned[m.key.Owner] == 0 {
		delete(r.owned, m.key.Owner)
	}
}

func (r *List[T]) troubled(report T) bool { return r.Troubled != nil && r.Troubled(report) }

// Local returns the keys of this process's members, which the table may not hold yet.
func (r *List[T]) Local() []Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	keys := make([]Key, 0, len(r.members))
	for m := range r.members {
		keys = append(keys, m.key)
	}
	return keys
}

// Update changes the report. It never waits for the database.
func (m *Member[T]) Update(change func(*T)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.report)
	m.dirty = true
}

// encode holds the lock throughout, since a copy of the report would share its maps with Update.
func (m *Member[T]) encode() ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return json.Marshal(m.report)
}

// Leave says that the member has gone.
func (m *Member[T]) Leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.left = true
}

// Run writes the reports until ctx ends, and then that every member has gone.
func (r *List[T]) Run(ctx context.Context) {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	var failure string
	for {
		select {
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = r.flush(last, true) // if it fails, the rows expire
			return
		case <-ticker.C:
		}
		limited, cancel := context.WithTimeout(ctx, refreshEvery)
		err := r.flush(limited, false)
		cancel()
		if err != nil && sqldb.Gist(err) != failure && ctx.Err() == nil {
			r.Logger.Warn("cannot store reports; retrying", "role", r.Role, "error", err)
		}
		failure = sqldb.Gist(err)
	}
}

// change is a row to write.
type change[T any] struct {
	member *Member[T]
	report string
	left   bool
}

func (r *List[T]) flush(ctx context.Context, closing bool) error {
	changes, err := r.changes(closing)
	if err != nil || len(changes) == 0 {
		return err
	}
	err = r.write(ctx, changes)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.refreshed = time.Time{} // the next flush writes everything
		return err
	}
	for _, c := range changes {
		c.member.written, c.member.writtenAt = c.report, time.Now()
		if c.left {
			r.remove(c.member)
		}
	}
	return nil
}

func (r *List[T]) changes(closing bool) (changes []change[T], err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := time.Since(r.refreshed) >= refreshEvery
	if all {
		r.refreshed = time.Now()
	}
	for m := range r.members {
		m.mu.Lock()
		troubled, dirty, left := r.troubled(m.report), m.dirty, m.left || closing
		m.dirty = false
		m.mu.Unlock()
		if left && r.Transient && m.written == "" && !all {
			r.remove(m)
			continue
		}
		due := all || troubled && time.Since(m.writtenAt) > repeatEvery-flushEvery
		if !due && !dirty && !left {
			continue
		}
		text, err := m.encode()
		if err != nil {
			return nil, err
		}
		if due || left || string(text) != m.written {
			changes = append(changes, change[T]{m, string(text), left})
		}
	}
	return changes, nil
}
