package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/ids"
	"github.com/outfeed/outfeed/internal/rpcerr"
	"github.com/outfeed/outfeed/internal/status"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// Copier is how a mirror has the loop subscribe to rows in place of events. Its batches have [Batch.Rows].
// After one fails, the loop subscribes again, since the producer may have mended the row.
type Copier interface {
	// Request says what the sink holds at a checkpoint, and in which format it wants rows. The loop fills in
	// the rest. With a nil request, the sink is sent events until it returns [ErrMoved].
	Request(ctx context.Context, feed *pb.DescribeResponse, from Checkpoint) (*pb.SubscribeRowsRequest, error)
	// Status is never Consistent, which the loop decides.
	Status() CopyStatus
}

// Phase is how far a mirror of tracked types has come.
type Phase = status.Phase

// The phases.
const (
	// Filling means that it is reading whole tables, or waits for a first one.
	Filling = status.Filling
	// CatchingUp means that it has all tables, and is behind or out of touch.
	CatchingUp = status.CatchingUp
	// Consistent means that it has applied all that the producer had at AsOf, and is following.
	Consistent = status.Consistent
)

// CopyStatus is the zero value for any consumer but a mirror of tracked types.
type CopyStatus struct {
	Phase Phase
	// AsOf is the instant of the producer that the tables show, in any phase. It is zero until the first one.
	AsOf time.Time
	// Rows counts the rows that fills have read, and EstimatedRows is a guess at what that will come to.
	Rows, EstimatedRows int64
}

// rowsAhead is how many bytes of responses may wait for the sink, which takes them in one batch.
const rowsAhead = 4 << 20

var errWantsEvents = errors.New("the sink wants events")

// copying is a session's subscriptions to rows. The reader connects and reconnects for it.
type copying struct {
	*session
	reader   *reader
	attempts retrier
	// strikes counts the rejections of rows in a row, and atCut says that the last failure was that of a cut.
	strikes int
	atCut   bool
	// settled says that the stored checkpoint is that of a cut.
	settled bool
	// err is what has ended it, other than the producer.
	err error
}

// copyRows runs until it fails, or returns errWantsEvents and leaves r as it was.
func (s *session) copyRows(ctx context.Context, r *reader) error {
	c := &copying{session: s, reader: newReader(s.reporter, s.conn, r.at, Range{Follow: true}), attempts: retrier{reporter: s.reporter}}
	defer c.attempts.reset()
	c.reader.rows = c.subscribe
	c.reader.run(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if c.err != nil {
		return c.err
	}
	r.at, r.err, r.refused = s.checkpoint(), c.reader.err, c.reader.refused
	return r.err
}

// subscribe returns the producer's failure, or nil after one of the sink's that is final.
func (c *copying) subscribe(ctx context.Context, conn grpc.ClientConnInterface, cancel context.CancelCauseFunc) error {
	for {
		sinkErr, err := c.stream(ctx, conn, cancel)
		c.show(false)
		if rpcerr.Of(err) == rpcerr.Missing && c.reader.passed == 0 {
			return Permanent(fmt.Errorf("a mirror needs SubscribeRows of outfeed.v1.FeedService, which this producer lacks: upgrade it first (%v)", err))
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if sinkErr == nil {
			return err
		}
		c.err = sinkErr
		if !errors.Is(sinkErr, errWantsEvents) {
			c.err = c.attempts.failed(ctx, sinkErr)
		}
		if c.err != nil {
			return nil
		}
	}
}

// stream is one subscription. It ends with the sink's failure or with the producer's.
func (c *copying) stream(ctx context.Context, conn grpc.ClientConnInterface, cancel context.CancelCauseFunc) (sinkErr, err error) {
	// The watchdog runs only while the producer is awaited, so a slow sink cannot set it off.
	patience := c.cfg.patience() << min(c.reader.stalls, 5)
	watchdog := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer watchdog.Stop()
	client := pb.NewFeedServiceClient(conn)
	feed, err := client.Describe(ctx, &pb.DescribeRequest{EntityTypes: c.cfg.Types}, dial.LargeAnswers)
	if err != nil {
		return nil, err
	}
	watchdog.Stop()
	request, sinkErr := c.request(ctx, feed)
	if sinkErr != nil {
		return sinkErr, nil
	}
	c.show(false)

	ctx, stop := context.WithCancel(ctx)
	var receiving sync.WaitGroup
	defer receiving.Wait()
	defer stop()
	watchdog.Reset(patience)
	stream, err := client.SubscribeRows(ctx, request, dial.LargeAnswers)
	if err != nil {
		return nil, err
	}
	queue := newRowQueue()
	receiving.Go(func() {
		for open := true; open; {
			watchdog.Reset(patience)
			response, err := stream.Recv()
			watchdog.Stop()
			open = queue.add(ctx, response, err)
		}
	})
	for {
		responses, err := queue.take(ctx)
		if err != nil {
			return nil, err
		}
		if sinkErr := c.deliver(ctx, responses); sinkErr != nil {
			return sinkErr, nil
		}
	}
}

func (c *copying) request(ctx context.Context, feed *pb.DescribeResponse) (request *pb.SubscribeRowsRequest, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err = recovering(func() error {
		request, err = c.traits.Copier.Request(ctx, feed, c.stored)
		return err
	})
	if err != nil {
		return nil, err
	}
	if request == nil {
		return nil, errWantsEvents
	}
	request.EntityTypes = c.cfg.Types
	request.TenantIds = c.cfg.Tenants
	request.HeartbeatMillis = int32(c.cfg.Heartbeat.Milliseconds())
	request.Cursor, err = c.stored.resumeCursor()
	return request, Permanent(err)
}

func hasContent(r *pb.SubscribeRowsResponse) bool {
	return len(r.GetTables())+len(r.GetEndedTypes())+len(r.GetRows()) > 0
}

func endsCut(r *pb.SubscribeRowsResponse) bool { return r.GetCut() != nil }

// deliver applies responses in one batch. Only a cut moves the checkpoint's id, which so tells what the tables
// show, and only a cut stores the cursor of a response that has nothing.
func (c *copying) deliver(ctx context.Context, responses []*pb.SubscribeRowsResponse) error {
	if told := responses[0].GetSkips(); len(told) > 0 {
		var skips ids.Skips
		for _, skip := range told {
			skips = append(skips, ids.Skip{After: skip.GetAfterId(), Next: skip.GetNextId()})
		}
		c.skips.Store(&skips)
	}
	last := responses[len(responses)-1]
	c.reader.passed += len(responses)
	c.reader.connected(last.GetHead())
	b := Batch{Rows: responses, To: Checkpoint{ID: last.GetPosition(), Cursor: last.GetCursor(), Valid: true}}
	content := slices.ContainsFunc(responses, hasContent)
	if !content && !endsCut(last) {
		return nil
	}
	switch {
	case !endsCut(last):
		b.To.ID = c.checkpoint().ID
	case !content && c.settled && !c.worthStoring(b.To):
		b.To = c.checkpoint()
	}
	if c.cfg.DeadLetterAfter > 0 && c.strikes >= c.cfg.DeadLetterAfter {
		b.SetAside = c.setAside
	}
	if err := c.applyInLane(ctx, 0, b); err != nil {
		if _, blamed := errors.AsType[*EventError](err); blamed {
			c.strikes++
		}
		c.atCut = endsCut(last)
		return err
	}
	c.settled = endsCut(last)
	// Rows that are only staged have not been tried yet.
	if endsCut(last) || !c.atCut && slices.ContainsFunc(responses, func(r *pb.SubscribeRowsResponse) bool { return len(r.GetRows()) > 0 }) {
		c.strikes = 0
		c.attempts.reset()
	}
	c.show(endsCut(last))
	return nil
}

func (c *copying) setAside(ctx context.Context, tx Tx, blamed *EventError) error {
	letter := &DeadLetter{Consumer: c.cfg.Name, Event: blamed.Event, Error: blamed.Err.Error(), Attempts: c.strikes, FailedAt: time.Now()}
	c.cfg.Logger.ErrorContext(ctx, "storing a dead letter and passing over its row", describe(blamed)...)
	if c.lettersCommitWithSink() {
		return c.cfg.DeadLetters.Commit(ctx, tx, Batch{failed: letter})
	}
	return c.cfg.DeadLetters.Save(ctx, Batch{failed: letter})
}

// show reports the sink's status. cut says that the last thing that it has applied is one.
func (c *copying) show(cut bool) {
	c.mu.Lock()
	now := c.traits.Copier.Status()
	c.mu.Unlock()
	if cut && now.Phase == CatchingUp {
		now.Phase = Consistent
	}
	c.update(func(s *Status) { s.Copy = now })
}

// rowQueue lets the responses that arrive during one transaction share the next.
type rowQueue struct {
	added, taken chan struct{}

	mu        sync.Mutex
	responses []*pb.SubscribeRowsResponse
	bytes     int
	err       error
}

func newRowQueue() *rowQueue {
	return &rowQueue{added: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
}

// add queues a response or the stream's end, and waits for room. It says whether to go on.
func (q *rowQueue) add(ctx context.Context, response *pb.SubscribeRowsResponse, err error) bool {
	q.mu.Lock()
	q.err = err
	if err == nil {
		q.responses = append(q.responses, response)
		q.bytes += proto.Size(response)
	}
	q.mu.Unlock()
	signal(q.added)
	for err == nil && q.full() {
		select {
		case <-q.taken:
		case <-ctx.Done():
			return false
		}
	}
	return err == nil
}

func (q *rowQueue) full() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes >= rowsAhead
}

// take waits for responses. It returns those up to the last cut, or all if there is none.
func (q *rowQueue) take(ctx context.Context) ([]*pb.SubscribeRowsResponse, error) {
	for {
		responses, err := q.poll()
		if len(responses) > 0 {
			signal(q.taken)
			return responses, nil
		}
		if err != nil {
			return nil, err
		}
		select {
		case <-q.added:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (q *rowQueue) poll() ([]*pb.SubscribeRowsResponse, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := len(q.responses)
	for i, response := range q.responses {
		if endsCut(response) {
			n = i + 1
		}
	}
	taken := q.responses[:n:n]
	q.responses = slices.Clone(q.responses[n:])
	for _, response := range taken {
		q.bytes -= proto.Size(response)
	}
	return taken, q.err
}
