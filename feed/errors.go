package feed

import (
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/store"
)

// Errors to test for with errors.Is. Package consumer has the same values for remote callers.
var (
	// ErrInvalidEvent is a refusal by Append. Nothing was written, and the transaction is still usable.
	ErrInvalidEvent = store.ErrInvalidEvent
	// ErrInvalidRequest means that a subscription or a filter makes no sense.
	ErrInvalidRequest error = fault.ErrInvalid
	// ErrLimit means that a request passes a stated limit.
	ErrLimit error = fault.ErrLimit
	// ErrBadCursor means that a cursor is not one that a feed handed out.
	ErrBadCursor error = fault.ErrBadCursor
	// ErrForeignCursor means that another feed handed out the cursor.
	ErrForeignCursor error = fault.ErrForeign
	// ErrRewound means that the database has lost history that the cursor or the starting id had passed.
	ErrRewound error = fault.ErrRewound
	// ErrBeyondHead means that a starting id has not been handed out.
	ErrBeyondHead error = fault.ErrBeyondHead
	// ErrExpired means that retention has removed events that the reader had not read, and that no later event makes up for.
	ErrExpired error = fault.ErrExpired
	// ErrTooManySubscribers means that Config.MaxSubscribers is reached.
	ErrTooManySubscribers error = fault.ErrTooManySubscribers
	// ErrUnavailable means that the feed has stopped, or that its database failed or changed epoch.
	// Resume from the last cursor.
	ErrUnavailable error = fault.ErrUnavailable
	// ErrInvalidTable means that a table cannot be tracked as it is, or as it was asked. Trying again will not help.
	ErrInvalidTable = table.ErrInvalid
	// ErrNotTracked means that no table is tracked as the entity type.
	ErrNotTracked error = fault.ErrNotTracked
)
