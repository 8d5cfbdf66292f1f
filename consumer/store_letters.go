package consumer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/internal/changes"
	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/status"
)

// DeadLetter is an event that a consumer gave up on and passed over.
type DeadLetter struct {
	Consumer string
	// Event has no State: a retry reads the state anew.
	Event Event
	// Error is the message of the last failure, and FailedAt its time.
	Error    string
	FailedAt time.Time
	Attempts int
	// Retry says that it waits for the running consumer to try it again.
	Retry bool
}

const lettersTable = "outfeed.dead_letters"

type letterRow struct {
	Consumer string     `gorm:"primaryKey"`
	EventID  int64      `gorm:"primaryKey;autoIncrement:false"`
	Time     sqldb.Time `gorm:"primaryKey"`
	// TransactionID is 0 for the event's own id.
	TransactionID int64
	EntityType    string
	EntityID      string
	EventType     string
	TenantID      string
	ContentType   string
	Payload       []byte
	// Metadata is JSON that also holds the changes, or the mark of erasure.
	Metadata string
	Error    string
	Attempts int
	FailedAt sqldb.Time
	Retry    bool
}

func newLetterRow(l *DeadLetter) *letterRow {
	e := &l.Event
	metadata := changes.Join(changes.Changes{Changed: e.Changed, Previous: e.Previous}, e.Metadata)
	if e.Erased {
		metadata = []byte(erased.Metadata)
	}
	return &letterRow{
		Consumer: l.Consumer, EventID: e.ID, Time: sqldb.Time(e.Time), EntityType: e.EntityType, EntityID: e.EntityID,
		EventType: e.Type, TenantID: e.TenantID, ContentType: e.ContentType, Payload: e.Payload, Metadata: string(metadata),
		TransactionID: e.TransactionID, Error: storable(l.Error), Attempts: l.Attempts, FailedAt: sqldb.Time(l.FailedAt),
	}
}

func (r *letterRow) letter() (DeadLetter, error) {
	l := DeadLetter{Consumer: r.Consumer, Error: r.Error, Attempts: r.Attempts, FailedAt: time.Time(r.FailedAt), Retry: r.Retry}
	l.Event = Event{
		ID: r.EventID, Time: time.Time(r.Time), EntityType: r.EntityType, EntityID: r.EntityID, Type: r.EventType,
		TenantID: r.TenantID, ContentType: r.ContentType, Payload: r.Payload, Erased: r.Metadata == erased.Metadata,
	}
	l.Event.TransactionID = cmp.Or(r.TransactionID, r.EventID)
	if l.Event.Erased {
		return l, nil
	}
	c, metadata := changes.Cut([]byte(r.Metadata))
	l.Event.Changed = c.Changed
	l.Event.Previous = c.Previous
	if len(metadata) == 0 {
		return l, nil
	}
	err := json.Unmarshal(metadata, &l.Event.Metadata)
	return l, err
}

// row selects the letter's row.
func (l *DeadLetter) row(db *gorm.DB) *gorm.DB {
	return db.Where("consumer = ? and event_id = ? and time = ?", l.Consumer, l.Event.ID, sqldb.Time(l.Event.Time))
}

// DeadLetters returns up to limit of a consumer's dead letters with event ids above after, in id order.
// With an empty name it returns those of all consumers. So that after can page through them, letters
// that share the last one's id come with it, beyond the limit.
func (s *Store) DeadLetters(ctx context.Context, name string, after int64, limit int) ([]DeadLetter, error) {
	if limit < 1 {
		return nil, fmt.Errorf("the limit is %d; it must be at least 1", limit)
	}
	wanted := gorm.Expr("event_id > ?", after)
	if name != "" {
		wanted = gorm.Expr("event_id > ? and consumer = ?", after, name)
	}
	lastID := gorm.Expr("(select max(event_id) from (select event_id from ? where ? order by event_id limit ?) page)",
		s.db.Table(lettersTable), wanted, limit)
	return s.letters(ctx, func(db *gorm.DB) *gorm.DB {
		return db.Where(wanted).Where("event_id <= ?", lastID).Order("event_id, consumer, time")
	})
}

// CountDeadLetters returns the number of dead letters of each consumer that has any.
func (s *Store) CountDeadLetters(ctx context.Context) (map[string]int, error) {
	var rows []struct {
		Consumer string
		Letters  int
	}
	err := s.find(ctx, lettersTable, func(db *gorm.DB) *gorm.DB {
		return db.Select("consumer, count(*) as letters").Group("consumer").Find(&rows)
	})
	counts := make(map[string]int, len(rows))
	for _, row := range rows {
		counts[row.Consumer] = row.Letters
	}
	return counts, err
}

// Retry marks a consumer's dead letter for one more attempt, which the consumer makes within about a
// second if it is running, or else when it next runs. The letter is removed if that succeeds, and goes on
// waiting while the sink's target is away. An event that is retried comes after later events of its entity.
// The error is [ErrNoDeadLetter] if there is none.
func (s *Store) Retry(ctx context.Context, name string, eventID int64) error {
	return s.changeLetter(ctx, markLetters, name, eventID)
}

// Drop removes a consumer's dead letter for good. The error is [ErrNoDeadLetter] if there is none.
func (s *Store) Drop(ctx context.Context, name string, eventID int64) error {
	return s.changeLetter(ctx, deleteLetters, name, eventID)
}

// RetryAll is Retry for all of a consumer's dead letters. It returns their number.
func (s *Store) RetryAll(ctx context.Context, name string) (int64, error) {
	return s.change(ctx, lettersTable, func(db *gorm.DB) *gorm.DB { return markLetters(db.Where("consumer = ?", name)) })
}

// DropAll is Drop for all of a consumer's dead letters. It returns their number.
func (s *Store) DropAll(ctx context.Context, name string) (int64, error) {
	return s.change(ctx, lettersTable, func(db *gorm.DB) *gorm.DB { return deleteLetters(db.Where("consumer = ?", name)) })
}

// SeenLetters stands for the dead letters that a consumer had at one time: Count of them, none of which had
// failed after Latest.
type SeenLetters = status.SeenLetters

// SeenLetters describes the dead letters that a consumer has now.
func (s *Store) SeenLetters(ctx context.Context, name string) (SeenLetters, error) {
	var row struct {
		Letters int64
		Latest  *sqldb.Time
	}
	err := s.find(ctx, lettersTable, func(db *gorm.DB) *gorm.DB {
		return db.Select("count(*) as letters, max(failed_at) as latest").Where("consumer = ?", name).Find(&row)
	})
	if err != nil || row.Latest == nil {
		return SeenLetters{}, err
	}
	return SeenLetters{Count: row.Letters, Latest: time.Time(*row.Latest)}, nil
}

// DropSeen is DropAll, but spares the letters that have come or failed again since seen was read. If it
// cannot tell those apart, as when a consumer's clock is behind, it drops none.
func (s *Store) DropSeen(ctx context.Context, name string, seen SeenLetters) (int64, error) {
	old := gorm.Expr("consumer = ? and failed_at <= ?", name, sqldb.Time(seen.Latest))
	return s.change(ctx, lettersTable, func(db *gorm.DB) *gorm.DB {
		return deleteLetters(db.Where(old).Where("(select count(*) from ? where ?) <= ?", s.db.Table(lettersTable), old, seen.Count))
	})
}

func markLetters(db *gorm.DB) *gorm.DB { return db.Update("retry", true) }

func deleteLetters(db *gorm.DB) *gorm.DB { return db.Delete(&letterRow{}) }

func (s *Store) changeLetter(ctx context.Context, change sqldb.Statement, name string, eventID int64) error {
	rows, err := s.change(ctx, lettersTable, func(db *gorm.DB) *gorm.DB {
		return change(db.Where("consumer = ? and event_id = ?", name, eventID))
	})
	if err == nil && rows == 0 {
		return fmt.Errorf("%w: consumer %q, event %d", ErrNoDeadLetter, name, eventID)
	}
	return err
}

// marked returns the first few dead letters that wait for a retry.
func (s *Store) marked(ctx context.Context, name string, after int64) ([]DeadLetter, error) {
	return s.letters(ctx, func(db *gorm.DB) *gorm.DB {
		return db.Where("consumer = ? and retry and event_id > ?", name, after).Order("event_id").Limit(16)
	})
}

// letters returns those that choose selects, in its order.
func (s *Store) letters(ctx context.Context, choose func(*gorm.DB) *gorm.DB) ([]DeadLetter, error) {
	var rows []letterRow
	err := s.find(ctx, lettersTable, func(db *gorm.DB) *gorm.DB { return choose(db).Find(&rows) })
	if err != nil {
		return nil, fmt.Errorf("reading dead letters: %w", err)
	}
	var letters []DeadLetter
	for _, row := range rows {
		letter, err := row.letter()
		if err != nil {
			return nil, fmt.Errorf("reading the dead letter of event %d: %w", row.EventID, err)
		}
		letters = append(letters, letter)
	}
	return letters, nil
}

// addLetter stores a dead letter. If its event has one already, their attempts add up.
func (s *Store) addLetter(ctx context.Context, tx Tx, l *DeadLetter) error {
	upsert := sqldb.Upsert([]string{"consumer", "event_id", "time"}, "error", "failed_at")
	upsert.DoUpdates = append(upsert.DoUpdates, clause.Assignment{
		Column: clause.Column{Name: "attempts"},
		Value:  gorm.Expr("? + excluded.attempts", clause.Column{Table: clause.CurrentTable, Name: "attempts"}),
	})
	_, err := s.db.Change(ctx, tx, lettersTable, func(db *gorm.DB) *gorm.DB { return db.Clauses(upsert).Create(newLetterRow(l)) })
	return err
}

// removeRetried returns ErrMoved unless the letter still waits for its retry.
func (s *Store) removeRetried(ctx context.Context, tx Tx, l *DeadLetter, leased clause.Expr) error {
	return s.changeOne(ctx, tx, lettersTable, func(db *gorm.DB) *gorm.DB { return deleteLetters(l.row(db).Where("retry = true and ?", leased)) })
}

func (s *Store) failedAgain(ctx context.Context, l *DeadLetter, cause error) error {
	_, err := s.change(ctx, lettersTable, func(db *gorm.DB) *gorm.DB {
		return l.row(db).Updates(map[string]any{
			"retry":     false,
			"error":     storable(cause.Error()),
			"attempts":  gorm.Expr("attempts + 1"),
			"failed_at": sqldb.Time(time.Now()),
		})
	})
	return err
}

// storable makes a message fit a text column. An error often quotes the bytes that caused it.
func storable(message string) string {
	return sqldb.Storable(message[:min(len(message), 4096)])
}
