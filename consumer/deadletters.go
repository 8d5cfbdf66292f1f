package consumer

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/sqldb"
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

// DeadLetters returns up to limit of a consumer's dead letters with event ids above after, in id order.
// With an empty name it returns those of all consumers. So that after can page through them, letters
// that share the last one's id come with it, beyond the limit.
func (s *Store) DeadLetters(ctx context.Context, name string, after int64, limit int) ([]DeadLetter, error) {
	if limit < 1 {
		return nil, fmt.Errorf("the limit is %d; it must be at least 1", limit)
	}
	args := sqldb.Args{after, limit}
	where := "event_id > $1"
	if name != "" {
		where += " and consumer = " + args.Add(name)
	}
	return s.letters(ctx, where+` and event_id <= (select max(event_id) from
		(select event_id from outfeed.dead_letters where `+where+` order by event_id limit $2) page)
		order by event_id, consumer, time`, args...)
}

// CountDeadLetters returns the number of dead letters of each consumer that has any.
func (s *Store) CountDeadLetters(ctx context.Context) (map[string]int, error) {
	type count struct {
		name string
		n    int
	}
	rows, err := all(ctx, s, func(c *count) []any { return []any{&c.name, &c.n} },
		`select consumer, count(*) from outfeed.dead_letters group by consumer`)
	counts := make(map[string]int, len(rows))
	for _, c := range rows {
		counts[c.name] = c.n
	}
	return counts, err
}

// Retry marks a consumer's dead letter for one more attempt, which the consumer makes within about a
// second if it is running, or else when it next runs. The letter is removed if that succeeds. An event
// that is retried comes after later events of its entity. The error is [ErrNoDeadLetter] if there is none.
func (s *Store) Retry(ctx context.Context, name string, eventID int64) error {
	return s.changeLetter(ctx, `update outfeed.dead_letters set retry = true`, name, eventID)
}

// Drop removes a consumer's dead letter for good. The error is [ErrNoDeadLetter] if there is none.
func (s *Store) Drop(ctx context.Context, name string, eventID int64) error {
	return s.changeLetter(ctx, `delete from outfeed.dead_letters`, name, eventID)
}

// RetryAll is Retry for all of a consumer's dead letters. It returns their number.
func (s *Store) RetryAll(ctx context.Context, name string) (int64, error) {
	return s.exec(ctx, s.db.Pool, `update outfeed.dead_letters set retry = true where consumer = $1`, name)
}

// DropAll is Drop for all of a consumer's dead letters. It returns their number.
func (s *Store) DropAll(ctx context.Context, name string) (int64, error) {
	return s.exec(ctx, s.db.Pool, `delete from outfeed.dead_letters where consumer = $1`, name)
}

func (s *Store) changeLetter(ctx context.Context, change, name string, eventID int64) error {
	rows, err := s.exec(ctx, s.db.Pool, change+` where consumer = $1 and event_id = $2`, name, eventID)
	if err == nil && rows == 0 {
		return fmt.Errorf("%w: consumer %q, event %d", ErrNoDeadLetter, name, eventID)
	}
	return err
}

// marked returns the first few dead letters that wait for a retry.
func (s *Store) marked(ctx context.Context, name string, after int64) ([]DeadLetter, error) {
	return s.letters(ctx, `consumer = $1 and retry and event_id > $2 order by event_id limit 16`, name, after)
}

func (s *Store) letters(ctx context.Context, where string, args ...any) ([]DeadLetter, error) {
	letters, err := all(ctx, s, func(l *DeadLetter) []any {
		e := &l.Event
		return []any{
			&l.Consumer, &e.ID, timeColumn{&e.Time}, &e.EntityType, &e.EntityID, &e.Type, &e.TenantID, &e.ContentType,
			&e.Payload, metadataColumn{e}, &l.Error, &l.Attempts, timeColumn{&l.FailedAt}, &l.Retry,
		}
	}, `select `+letterColumns+`, retry from outfeed.dead_letters where `+where, args...)
	if err != nil {
		return nil, fmt.Errorf("reading dead letters: %w", err)
	}
	return letters, nil
}

const letterColumns = `consumer, event_id, time, entity_type, entity_id, event_type, tenant_id, content_type,
	payload, metadata, error, attempts, failed_at`

func (s *Store) bury(ctx context.Context, tx Tx, l *DeadLetter) error {
	e := &l.Event
	metadata, err := json.Marshal(e.Metadata)
	if err != nil {
		return err
	}
	if e.Erased {
		metadata = []byte(erased.Metadata)
	}
	_, err = s.exec(ctx, tx, `insert into outfeed.dead_letters as d (`+letterColumns+`)
		values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
		on conflict (consumer, event_id, time) do update
		set error = excluded.error, attempts = d.attempts + excluded.attempts, failed_at = excluded.failed_at`,
		l.Consumer, e.ID, s.time(e.Time), e.EntityType, e.EntityID, e.Type, e.TenantID, e.ContentType,
		e.Payload, string(metadata), storable(l.Error), l.Attempts, s.time(l.FailedAt))
	return err
}

func (s *Store) failedAgain(ctx context.Context, l *DeadLetter, cause error) error {
	_, err := s.exec(ctx, s.db.Pool, `update outfeed.dead_letters set retry = false, error = $4, attempts = attempts + 1, failed_at = $5
		where consumer = $1 and event_id = $2 and time = $3`,
		l.Consumer, l.Event.ID, s.time(l.Event.Time), storable(cause.Error()), s.time(time.Now()))
	return err
}

// storable makes a message fit a text column. An error often quotes the bytes that caused it.
func storable(message string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(message[:min(len(message), 4096)], "\x00", "\uFFFD"), "\uFFFD")
}

// metadataColumn also holds the mark of erasure.
type metadataColumn struct{ into *Event }

func (c metadataColumn) Scan(value any) error {
	text := fmt.Appendf(nil, "%s", value)
	c.into.Erased = string(text) == erased.Metadata
	if c.into.Erased {
		return nil
	}
	return json.Unmarshal(text, &c.into.Metadata)
}
