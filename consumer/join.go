package consumer

import "context"

const (
	// responseEvents is the most that a producer sends at once.
	responseEvents = 4096
	// maxJoinedBytes is the size from which a joined response takes no more.
	maxJoinedBytes = 4 << 20
)

// joinResponses passes on what comes in, and lets the responses that arrive while the sink is busy share
// one of up to most events. It never makes a sink wait that is free.
func joinResponses(ctx context.Context, in <-chan *response, out chan<- *response, most int) {
	defer close(out)
	// held waits for the sink. apart follows it, and begins another subscription.
	var held, apart *response
	// The first goes alone, so that a start from now is stored even if the events after it fail.
	first := true
	for in != nil || held != nil {
		give, take := out, in
		switch {
		case held == nil:
			give = nil
		case first, apart != nil, len(held.events)+responseEvents > most, held.bytes >= maxJoinedBytes:
			take = nil
		}
		select {
		case <-ctx.Done():
			return
		case give <- held:
			held, apart, first = apart, nil, false
		case next, open := <-take:
			switch {
			case !open:
				in = nil
			case held == nil:
				held = next
			case next.opening:
				apart = next
			default:
				held.extend(next)
				responses.Put(next)
			}
		}
	}
}

// extend adds the response that follows in the same subscription.
func (r *response) extend(next *response) {
	r.span = span{
		cursor: next.cursor, position: next.position, lastID: max(r.lastID, next.lastID), caughtUp: next.caughtUp, opening: r.opening,
	}
	r.events = append(r.events, next.events...)
	r.head, r.continues = next.head, next.continues
	r.bytes += next.bytes
}
