package ingest

import (
	"errors"
	"io"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
)

// AcceptedTrailer is the trailer in which a failed PublishStream says how many of its messages are
// committed. After UNAVAILABLE, more may be. It is missing if gRPC itself ended the call.
const AcceptedTrailer = "outfeed-accepted"

// streamWindow is how many of a stream's messages may wait for their commits.
const streamWindow = 64

// progress counts a stream's messages on their way through the queue.
type progress struct {
	call
	outstanding int
	accepted    uint64
}

func (p *progress) note(result error) error {
	p.outstanding--
	if result == nil {
		p.accepted++
	}
	return result
}

func (s *service) PublishStream(stream ingestv1.Ingest_PublishStreamServer) error {
	p := &progress{call: call{results: make(chan error, streamWindow)}}
	err := s.feedQueue(stream, p)
	// The answer waits for what is queued, so that it tells the truth about the prefix.
	for p.outstanding > 0 {
		if failure := p.note(<-p.results); failure != nil {
			err = failure
		}
	}
	if err != nil {
		stream.SetTrailer(metadata.Pairs(AcceptedTrailer, strconv.FormatUint(p.accepted, 10)))
		return err
	}
	return stream.SendAndClose(&ingestv1.PublishStreamResponse{Accepted: p.accepted})
}

type received struct {
	request *ingestv1.PublishRequest
	err     error
}

// feedQueue submits a stream's messages until the last, or until something fails.
func (s *service) feedQueue(stream ingestv1.Ingest_PublishStreamServer, p *progress) error {
	incoming, peer := s.receive(stream), peerOf(stream.Context())
	silence := time.NewTimer(s.nextSend)
	defer silence.Stop()
	for {
		if p.outstanding == streamWindow {
			if err := p.note(<-p.results); err != nil {
				return err
			}
			silence.Reset(s.nextSend) // that wait was not the client's
		}
		select {
		case result := <-p.results:
			if err := p.note(result); err != nil {
				return err
			}
		case r := <-incoming:
			if errors.Is(r.err, io.EOF) {
				return nil
			} else if r.err != nil {
				return r.err
			}
			if err := s.submit(&p.call, r.request, "PublishStream", peer); err != nil {
				return err
			}
			p.outstanding++
			silence.Reset(s.nextSend)
		case <-silence.C:
			return status.Errorf(codes.DeadlineExceeded, "the stream sent no message for %v", s.nextSend)
		case <-s.queue.closed:
			return errShutdown
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}

// receive reads a stream on a goroutine of its own, since only the handler's return interrupts Recv.
func (s *service) receive(stream ingestv1.Ingest_PublishStreamServer) <-chan received {
	incoming := make(chan received)
	s.receivers.Go(func() {
		for {
			request, err := stream.Recv()
			select {
			case incoming <- received{request, err}:
			case <-stream.Context().Done():
				return
			}
			if err != nil {
				return
			}
		}
	})
	return incoming
}
