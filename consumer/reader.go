package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/rpcerr"
)

var (
	errSilent = errors.New("the producer missed its heartbeats")
	errEnded  = errors.New("the producer ended the stream")
)

// responses recycles the arrays of events, which are most of what a replay would allocate.
var responses = sync.Pool{New: func() any { return new(response) }}

// reader turns any number of subscriptions into one unbroken sequence of responses.
type reader struct {
	*reporter
	conn grpc.ClientConnInterface
	// at is where the next subscription begins: after the last response that was passed on.
	at Checkpoint
	// The bounds. With the plain contract, the first head that is known goes into until and follow is set.
	since  time.Time
	until  int64
	follow bool
	// firstHead is the first head that FeedService told a range that does not follow. The producer says
	// where such a range ends, because compaction can move that.
	firstHead int64

	// rows, if set, is called in place of each subscription to events.
	rows func(context.Context, grpc.ClientConnInterface, context.CancelCauseFunc) error

	// handled is what it passes over.
	handled coverage

	out chan *response
	// err says why out was closed: nil at the end of the range. refused says that it is the producer's.
	err     error
	refused bool

	batched bool // FeedService has answered
	passed  int  // responses so far
	stalls  int  // subscriptions in a row that opened and then fell silent
}

func newReader(r *reporter, conn grpc.ClientConnInterface, from Checkpoint, bounds Range) *reader {
	return &reader{
		reporter: r, conn: conn, at: from, since: bounds.Since, until: bounds.Until, follow: bounds.Follow,
		out: make(chan *response, 1),
	}
}

// run reads until the range ends, ctx is cancelled or the producer refuses for good.
func (r *reader) run(ctx context.Context) {
	defer close(r.out)
	pause := pace.Backoff(r.cfg.MaxBackoff)
	for {
		before := r.passed
		err := r.attempt(ctx)
		if err == nil || ctx.Err() != nil {
			r.err = context.Cause(ctx)
			r.update(func(s *Status) { s.Connected = false })
			return
		}
		r.refused = refusal(err) && (rpcerr.Of(err) != rpcerr.Missing || r.passed == 0)
		err = fault.FromStatus(err)
		r.update(func(s *Status) { s.Connected, s.ConnErr = false, err })
		if r.refused || ctx.Err() != nil { // The observer may have given up.
			r.err = err
			return
		}
		// A stream that fails right after its opening response is not a recovery.
		if r.passed > before+1 {
			pause.Reset()
			r.stalls = 0
		} else if r.passed > before && errors.Is(err, errSilent) {
			r.stalls++
		}
		wait := pause.NextBackOff()
		r.cfg.Logger.WarnContext(ctx, "no connection to the feed", "error", err, "retry_in", wait.Round(time.Millisecond))
		if r.err = pace.Sleep(ctx, wait); r.err != nil {
			return
		}
	}
}

// responses runs the reader for as long as its caller goes on.
func (r *reader) responses(ctx context.Context) iter.Seq[*response] {
	return func(yield func(*response) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var reading sync.WaitGroup
		defer reading.Wait()
		defer cancel()
		reading.Go(func() { r.run(ctx) })
		for resp := range r.out {
			if !yield(resp) {
				return
			}
		}
	}
}

// attempt is one subscription. If the replica is at fault, the next one goes elsewhere.
func (r *reader) attempt(ctx context.Context) error {
	own, ok := r.conn.(*Conn)
	if !ok {
		if cc, ok := r.conn.(*grpc.ClientConn); ok && cc.GetState() == connectivity.Shutdown {
			return Permanent(errors.New("the connection is closed"))
		}
		return r.subscribe(ctx, r.conn)
	}
	cc, closed := own.pin()
	if closed {
		return Permanent(errors.New("the connection is closed"))
	}
	err := r.subscribe(ctx, cc)
	away := rpcerr.Of(err) == rpcerr.Unreachable || status.Code(err) == codes.ResourceExhausted
	// With one address, a new connection helps only if this one is dead, and others may be using it.
	dead := errors.Is(err, errSilent) || cc.GetState() == connectivity.TransientFailure
	if dead || len(own.addrs) > 1 && away {
		own.leave(cc)
	}
	return err
}

func (r *reader) subscribe(ctx context.Context, conn grpc.ClientConnInterface) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var err error
	if r.rows != nil {
		err = r.rows(ctx, conn, cancel)
	} else if r.cfg.Service == "" {
		err = r.readBatches(ctx, conn, cancel)
	}
	// The plain contract has no payloads or cursors, so a reader that has had them waits for them.
	if r.cfg.Service != "" || rpcerr.Of(err) == rpcerr.Missing && !r.batched && r.rows == nil {
		err = r.readPlain(ctx, conn, cancel)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, io.EOF):
		return errEnded
	}
	return err
}

// refusal says that asking again would get the same answer.
func refusal(err error) bool { return rpcerr.Of(err).Final() || fault.IsPermanent(err) }

// pass hands a response to the sink's side, and takes as long as that needs to make room.
func (r *reader) pass(ctx context.Context, resp *response) error {
	r.sift(resp)
	next := resp.end()
	select {
	case r.out <- resp:
		r.at = next
		r.passed++
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// connected reports an open subscription and the head that it last told.
func (r *reader) connected(head int64) {
	r.update(func(s *Status) { s.Connected, s.ConnErr, s.Head = true, nil, head })
}

// endAt fixes the end of a range that does not follow, so that reconnecting cannot extend it. It says
// whether the range is empty.
func (r *reader) endAt(head int64) (empty bool) {
	if r.follow {
		return false
	}
	r.until, r.follow, r.firstHead = min(cmp.Or(r.until, head), head), true, 0
	return head == 0
}

func (r *reader) finished() bool { return r.until > 0 && r.at.Valid && r.at.ID >= r.until }

// checkOrder keeps a faulty server from making the checkpoint pass an event that has not arrived.
func checkOrder(after, id int64) error {
	if id <= after {
		return Permanent(fmt.Errorf("the producer sent event %d after %d; ids must rise", id, after))
	}
	return nil
}
