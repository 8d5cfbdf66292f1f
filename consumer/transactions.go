package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// ErrRefused is what a sink wraps when its database turns down a batch of several events as a whole, as for
// a deferred constraint. Unlike an outage, that counts towards [Config.DeadLetterAfter].
var ErrRefused = errors.New("the database refused the transaction")

// maxHeldBytes bounds a transaction that is held back, as Traits.MaxTransaction does.
const maxHeldBytes = 64 << 20

// transactions keeps the events of each of the producer's transactions in one batch.
type transactions struct {
	// held has the events of a transaction that may go on, and span is that of the last response.
	held  []Event
	span  span
	bytes int
	// split is the transaction that goes in parts.
	split int64
}

// gather makes resp end with a whole transaction: it holds back one that may go on, and adds the one that
// it held. It returns false if that leaves nothing to do.
func (s *session) gather(ctx context.Context, resp *response) bool {
	t := &s.transactions
	if s.traits.MaxTransaction == 0 || len(t.held) == 0 && (len(resp.events) == 0 || !resp.continues) {
		return true
	}
	resp.opening = resp.opening || len(t.held) > 0 && t.span.opening
	events := append(t.held, resp.events...)
	last := &events[len(events)-1]
	resp.lastID = last.ID
	t.span = resp.span
	t.bytes += resp.bytes

	start, _ := transactionAt(events, len(events)-1)
	if start > 0 {
		t.bytes = resp.bytes
	}
	if resp.continues && (len(events)-start > s.traits.MaxTransaction || t.bytes > maxHeldBytes) {
		s.splitLarge(ctx, last.TransactionID)
	}
	switch {
	case !resp.continues || last.TransactionID == t.split:
		resp.events, t.held, t.bytes = events, nil, 0
	case start == 0:
		t.held = events
		return false
	default:
		resp.events, t.held = events[:start], slices.Clone(events[start:])
	}
	return true
}

// deliverHeld is for a range that ends inside a transaction.
func (s *session) deliverHeld(ctx context.Context) error {
	return s.deliver(ctx, 0, s.transactions.held, &s.transactions.span, nil)
}

// cut returns the length of the first batch of events that is nearest to n and splits no transaction. It
// is above n only if the first transaction is.
func (s *session) cut(ctx context.Context, events []Event, n int) int {
	if s.traits.MaxTransaction == 0 || n == len(events) {
		return n
	}
	start, end := transactionAt(events, n)
	switch {
	case start > 0:
		return start
	case end > s.traits.MaxTransaction:
		s.splitLarge(ctx, events[n].TransactionID)
		return n
	case events[n].TransactionID == s.transactions.split:
		return n
	}
	return end
}

func (s *session) splitLarge(ctx context.Context, transaction int64) {
	if s.transactions.split != transaction {
		s.cfg.Logger.WarnContext(ctx, "a transaction is too large to apply whole, so it goes in parts",
			"transaction", transaction, "max_events", s.traits.MaxTransaction, "max_bytes", maxHeldBytes)
	}
	s.transactions.split = transaction
}

// transactionAt returns the bounds of the transaction of events[i].
func transactionAt(events []Event, i int) (start, end int) {
	compare := func(e Event, id int64) int { return cmp.Compare(e.TransactionID, id) }
	start, _ = slices.BinarySearchFunc(events[:i], events[i].TransactionID, compare)
	rest, _ := slices.BinarySearchFunc(events[i+1:], events[i].TransactionID+1, compare)
	return start, i + 1 + rest
}

// oneTransaction reports whether several events are kept in one batch as a transaction.
func (s *session) oneTransaction(events []Event) bool {
	first, last := &events[0], &events[len(events)-1]
	return s.traits.MaxTransaction > 0 && first != last && first.TransactionID == last.TransactionID && first.TransactionID != s.transactions.split
}
