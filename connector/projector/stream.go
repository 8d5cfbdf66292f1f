package projector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/rpcerr"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
)

var (
	errSilent     = errors.New("the sidecar did not answer")
	errHungUp     = errors.New("the sidecar ended the stream without answering")
	errUnknownID  = errors.New("the sidecar answered with the unknown eventId")
	errRepeatedID = errors.New("the sidecar answered twice with the eventId")
)

// question is an event on its way through the sidecar.
type question struct {
	event   consumer.Event
	request *pb.ProjectionRequest
	answer  *pb.ProjectionResponse
}

// stream is one call of Project, kept open from batch to batch. Any failure ends it, so that a late
// answer is never taken for one to the events that are sent again.
type stream struct {
	conn grpc.ClientConnInterface
	cfg  *Config
	// The cause of ctx's end is why the stream ended.
	ctx      context.Context
	end      context.CancelCauseFunc
	rpc      pb.Projection_ProjectClient
	receiver sync.WaitGroup

	mu sync.Mutex
	// The questions of this batch and of the one before, by eventId.
	current, previous map[string]*question
	waiting           int
	answered          chan struct{} // closed when waiting reaches 0
	watchdog          *time.Timer
}

func newStream(conn grpc.ClientConnInterface, cfg *Config) *stream {
	ctx, end := context.WithCancelCause(context.Background())
	return &stream{conn: conn, cfg: cfg, ctx: ctx, end: end}
}

// close cancels the call. A half-close would not do: some sidecars keep the stream open after one.
func (s *stream) close() {
	s.end(nil)
	s.receiver.Wait()
}

func (s *stream) ended() bool {
	if s.ctx.Err() != nil {
		s.receiver.Wait()
	}
	return s.ctx.Err() != nil
}

// exchange sends every question without waiting, and returns once each has its answer.
func (s *stream) exchange(ctx context.Context, questions []*question) error {
	defer context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })()
	s.mu.Lock()
	s.previous, s.current = s.current, make(map[string]*question, len(questions))
	for _, q := range questions {
		s.current[q.request.GetEventId()] = q
	}
	s.waiting, s.answered = len(questions), make(chan struct{})
	s.watchdog = time.AfterFunc(s.cfg.Timeout, func() { s.end(errSilent) })
	s.mu.Unlock()
	defer s.watchdog.Stop()

	s.send(questions)
	select {
	case <-s.answered:
		return nil
	case <-s.ctx.Done():
	}
	s.receiver.Wait()
	for _, q := range questions {
		if q.answer == nil {
			return s.explain(ctx, q, s.waiting == 1)
		}
	}
	return nil
}

func (s *stream) send(questions []*question) {
	if s.rpc == nil {
		rpc, err := pb.NewProjectionClient(s.conn).Project(s.ctx, grpc.ForceCodecV2(sortingCodec{}))
		if err != nil {
			s.end(err)
			return
		}
		s.rpc = rpc
		s.receiver.Go(func() { s.end(s.receive()) })
	}
	for _, q := range questions {
		if err := s.rpc.Send(q.request); errors.Is(err, io.EOF) {
			return // The receiver gets the real error.
		} else if err != nil {
			s.end(err)
			return
		}
	}
}

func (s *stream) receive() error {
	for {
		answer, err := s.rpc.Recv()
		if errors.Is(err, io.EOF) {
			return errHungUp
		} else if err != nil {
			return err
		}
		if err := s.match(answer); err != nil {
			return err
		}
	}
}

func (s *stream) match(answer *pb.ProjectionResponse) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := answer.GetEventId()
	q := s.current[id]
	if q != nil && q.answer == nil {
		q.answer = answer
		if s.waiting--; s.waiting == 0 {
			s.watchdog.Stop()
			close(s.answered)
		} else {
			s.watchdog.Reset(s.cfg.Timeout)
		}
		return nil
	}
	if q == nil {
		q = s.previous[id]
	}
	err := fmt.Errorf("%w %.100q", errUnknownID, id)
	if q != nil {
		// Not a consumer.EventError: the event has its answer, and needs no dead letter.
		err = fmt.Errorf("%w %q of event %d", errRepeatedID, id, q.event.ID)
	}
	if s.waiting == 0 {
		s.cfg.Logger.Error("dropped an answer that no event was waiting for", "error", err)
	}
	return err
}

// explain says why the stream ended with first unanswered, and blames first if it is to blame.
func (s *stream) explain(ctx context.Context, first *question, alone bool) error {
	err := context.Cause(s.ctx)
	switch {
	case errors.Is(err, errSilent) && s.rpc != nil && s.sidecarAlive(ctx):
		return consumer.Blame(first.event, fmt.Errorf("%w within %s; make it answer Ignore, filter out this event type, or turn dead letters on", err, s.cfg.Timeout))
	case errors.Is(err, errSilent):
		return fmt.Errorf("%w event %d, or any other call, within %s", err, first.event.ID, s.cfg.Timeout)
	case alone && (errors.Is(err, errUnknownID) || errors.Is(err, errHungUp) || rpcerr.Of(err).BlamesRequest()):
		return consumer.Blame(first.event, err)
	}
	return fmt.Errorf("waiting for the answer to event %d: %w", first.event.ID, err)
}

// sidecarAlive tells a sidecar that passes over one event from one that is frozen, which must not turn
// every event into a dead letter. Any answer will do, and UNIMPLEMENTED is the usual one.
func (s *stream) sidecarAlive(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	_, err := healthpb.NewHealthClient(s.conn).Check(ctx, &healthpb.HealthCheckRequest{})
	class := rpcerr.Of(err)
	return class != rpcerr.Unreachable && class != rpcerr.Interrupted
}
