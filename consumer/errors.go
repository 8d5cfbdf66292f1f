package consumer

import (
	"errors"
	"fmt"

	"github.com/outfeed/outfeed/internal/fault"
)

// The producer's refusals, for errors.Is on what Run and Replay return. The checkpoint has not moved.
var (
	// ErrRewound means that the producer's database was restored to a time before the checkpoint.
	ErrRewound error = fault.ErrRewound
	// ErrExpired means that retention has dropped events that follow the checkpoint.
	ErrExpired error = fault.ErrExpired
	// ErrForeign means that the checkpoint belongs to another feed.
	ErrForeign error = fault.ErrForeign
	// ErrBadCursor means that the checkpoint's cursor is garbled.
	ErrBadCursor error = fault.ErrBadCursor
	// ErrBeyondHead means that a bare id is above the feed's head.
	ErrBeyondHead error = fault.ErrBeyondHead
	// ErrUnauthenticated means that the token is missing or wrong.
	ErrUnauthenticated error = fault.ErrUnauthenticated
	// ErrPermissionDenied means that the token does not cover a type or a tenant that was asked for.
	ErrPermissionDenied error = fault.ErrPermissionDenied
)

// ErrMoved is a sink's answer when the stored checkpoint is not the one that a batch starts from,
// because of a reset or another copy of the consumer. Run then continues from the stored one.
var ErrMoved = errors.New("somebody else has moved the checkpoint")

// ErrNoDeadLetter means that a consumer has no dead letter for an event.
var ErrNoDeadLetter = errors.New("no such dead letter")

// EventError is a sink's failure that one event is the cause of.
type EventError struct {
	Event Event
	Err   error
}

// Error names the event and the cause.
func (e *EventError) Error() string {
	return fmt.Sprintf("event %d (%q of %q %.100q): %v", e.Event.ID, e.Event.Type, e.Event.EntityType, e.Event.EntityID, e.Err)
}

// Unwrap returns the cause.
func (e *EventError) Unwrap() error { return e.Err }

// Blame returns err as an [*EventError], or nil if err is nil. A sink blames an event that its target
// rejected, and not one that merely met an outage: only a blamed event can become a dead letter.
func Blame(e Event, err error) error {
	if err == nil {
		return nil
	}
	return &EventError{Event: e, Err: err}
}

// Permanent marks an error that no retry can cure, such as a missing column. When a sink or a handler
// returns it, Run stops and returns it. Permanent(nil) is nil.
func Permanent(err error) error { return fault.Permanent(err) }
