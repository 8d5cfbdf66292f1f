package connector

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/status"
	"github.com/outfeed/outfeed/migrations"
)

// lastWriteTimeout bounds a write that must be tried although its sink is stopping.
const lastWriteTimeout = 2 * time.Second

const sinkStatesTable = "outfeed.sink_states"

// sinkState is a row of sink_states: what must hold for a sink on every replica, and after a restart.
// Times are microseconds since 1970. No field is named ID, which GORM would take for the key.
type sinkState struct {
	Sink   string       `gorm:"column:sink;primaryKey"`
	Stop   stop         `gorm:"embedded"`
	Replay storedReplay `gorm:"embedded"`
}

func (s sinkState) stopped() bool { return s.Stop.Error != "" }

// stop is a checkpoint that the feed has refused. The zero value is none.
type stop struct {
	Checkpoint int64 `gorm:"column:stop_id"`
	// Cursor is nil if the sink could not tell it.
	Cursor *string `gorm:"column:stop_cursor"`
	Error  string  `gorm:"column:stop_error"`
	At     int64   `gorm:"column:stop_at"`
}

func (s stop) holdsAt(c consumer.Checkpoint) bool {
	return c.ID == s.Checkpoint && (s.Cursor == nil || *s.Cursor == c.Cursor)
}

func (s stop) describe(c *Connector) {
	c.Checkpoint, c.LastError, c.LastErrorAt = s.Checkpoint, s.Error, time.UnixMicro(s.At).UTC()
}

// storedReplay is a sink's latest replay. The zero value is none.
type storedReplay struct {
	Token string             `gorm:"column:replay_id"`
	State status.ReplayState `gorm:"column:replay_state"`
	Began int64              `gorm:"column:replay_began"`
	// The range as it was asked for, in which 0 is no bound.
	AskedAfter int64 `gorm:"column:replay_asked_after"`
	AskedSince int64 `gorm:"column:replay_asked_since"`
	AskedUntil int64 `gorm:"column:replay_asked_until"`

	After     int64  `gorm:"column:replay_after"`
	Until     int64  `gorm:"column:replay_until"`
	Position  int64  `gorm:"column:replay_position"`
	Done      int64  `gorm:"column:replay_done"`
	Total     int64  `gorm:"column:replay_total"`
	Delivered int64  `gorm:"column:replay_delivered"`
	Rejected  int64  `gorm:"column:replay_rejected"`
	Error     string `gorm:"column:replay_error"`
}

func (r storedReplay) describe() Replay {
	return Replay{
		State: r.State, Began: time.UnixMicro(r.Began).UTC(), After: r.After, Until: r.Until, Position: r.Position,
		Done: r.Done, Total: r.Total, Delivered: r.Delivered, Rejected: r.Rejected, Error: r.Error,
	}
}

// sinkStates is the Runner's database. What it has once found to be so, it does not ask again for each sink.
type sinkStates struct {
	gorm *gorm.DB
	db   sqldb.DB

	leasable atomic.Bool
	opening  singleflight.Group
	store    atomic.Pointer[consumer.Store] // set once the tables are current
}

// checkLeases refuses a database in which a sink would wait for its lease for ever.
func (s *sinkStates) checkLeases(ctx context.Context) error {
	if s.leasable.Load() {
		return nil
	}
	err := lease.Check(ctx, s.db)
	if errors.Is(err, lease.ErrReadOnly) {
		return fault.Permanent(err)
	}
	s.leasable.Store(err == nil)
	return err
}

// open migrates the tables, and returns the store of the dead letters that no sink keeps itself.
func (s *sinkStates) open(ctx context.Context) (*consumer.Store, error) {
	if s.store.Load() != nil {
		return s.store.Load(), nil
	}
	_, err, _ := s.opening.Do("", func() (any, error) {
		store, err := consumer.OpenStore(ctx, s.gorm, s.db.Schema)
		if err == nil {
			s.store.Store(store)
		}
		return nil, err
	})
	return s.store.Load(), err
}

// attach is open for a reader, and creates nothing. The store is nil while there are no tables, and
// current is false while they are an earlier release's.
func (s *sinkStates) attach(ctx context.Context) (store *consumer.Store, current bool, err error) {
	if s.store.Load() != nil {
		return s.store.Load(), true, nil
	}
	pending, err := migrations.Consumer.Pending(ctx, s.gorm, s.db.Schema)
	if err != nil {
		return nil, false, err
	}
	store, err = consumer.AttachStore(ctx, s.gorm, s.db.Schema)
	if errors.Is(err, consumer.ErrNoStore) {
		return nil, false, nil
	}
	if err == nil && pending == "" {
		s.store.Store(store)
	}
	return store, pending == "", err
}

func (s *sinkStates) find(ctx context.Context, query sqldb.Statement) error {
	return s.db.Find(ctx, s.db.Pool, sinkStatesTable, query)
}

func (s *sinkStates) write(ctx context.Context, statement sqldb.Statement) (rows int64, err error) {
	return s.db.Change(ctx, s.db.Pool, sinkStatesTable, statement)
}

// load returns the zero value for a sink without a row.
func (s *sinkStates) load(ctx context.Context, id string) (state sinkState, err error) {
	err = s.find(ctx, func(t *gorm.DB) *gorm.DB { return t.Where("sink = ?", id).Find(&state) })
	return state, err
}

func (s *sinkStates) all(ctx context.Context) (states []sinkState, err error) {
	err = s.find(ctx, func(t *gorm.DB) *gorm.DB { return t.Find(&states) })
	return states, err
}

// replaying returns the ids of the sinks whose replays have not ended.
func (s *sinkStates) replaying(ctx context.Context) (ids []string, err error) {
	err = s.find(ctx, func(t *gorm.DB) *gorm.DB { return t.Where("replay_state = ?", ReplayRunning).Pluck("sink", &ids) })
	return ids, err
}

// change sets the columns of part, a stop or a storedReplay, if the sink's row meets a condition.
func (s *sinkStates) change(ctx context.Context, id string, part any, condition string, args ...any) (changed bool, err error) {
	_, err = s.write(ctx, func(t *gorm.DB) *gorm.DB {
		return t.Clauses(clause.OnConflict{DoNothing: true}).Create(&sinkState{Sink: id})
	})
	if err != nil {
		return false, err
	}
	rows, err := s.write(ctx, func(t *gorm.DB) *gorm.DB {
		return t.Where("sink = ?", id).Where(condition, args...).Select("*").Updates(part)
	})
	return rows > 0, err
}

func (s *sinkStates) setStop(ctx context.Context, id string, to stop) error {
	_, err := s.change(ctx, id, to, "stop_error <> ?", to.Error)
	return err
}

// beginReplay returns false if another one runs.
func (s *sinkStates) beginReplay(ctx context.Context, id string, r storedReplay) (bool, error) {
	return s.change(ctx, id, r, "replay_state <> ?", ReplayRunning)
}

// saveReplay returns false if the replay has been cancelled. Then it stores only how far that came.
func (s *sinkStates) saveReplay(ctx context.Context, id string, r storedReplay) (bool, error) {
	save := func(from status.ReplayState) (int64, error) {
		return s.write(ctx, func(t *gorm.DB) *gorm.DB {
			return t.Where("sink = ? and replay_id = ? and replay_state = ?", id, r.Token, from).Select("*").Updates(r)
		})
	}
	rows, err := save(ReplayRunning)
	if err != nil || rows > 0 {
		return true, err
	}
	r.State = ReplayCancelled
	_, err = save(ReplayCancelled)
	return false, err
}

// cancelReplay returns false if none runs.
func (s *sinkStates) cancelReplay(ctx context.Context, id string) (bool, error) {
	rows, err := s.write(ctx, func(t *gorm.DB) *gorm.DB {
		return t.Where("sink = ? and replay_state = ?", id, ReplayRunning).Update("replay_state", ReplayCancelled)
	})
	return rows > 0, err
}
