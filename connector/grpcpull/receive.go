package grpcpull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/rpcerr"
)

// receive calls the method again and again, from a position, and queues what it gets. It returns nil
// when ctx ends, or the error that stops the source.
func (s *Source[Req, Resp]) receive(ctx context.Context, at Position, q *queue) error {
	wait, calling := pace.Backoff(s.config.MaxBackoff), activity{at.Partition, "call"}
	for served := false; ; {
		more, answered := false, false
		err := s.call(ctx, at, func() { s.health.set(calling, nil) }, func(response *Resp) error {
			answered = true
			page, err := s.config.Convert(at, response)
			if err != nil {
				return err
			}
			if !utf8.ValidString(page.Offset) || strings.ContainsRune(page.Offset, 0) {
				return fmt.Errorf("the offset %.80q has NUL or invalid UTF-8, so it cannot be stored", page.Offset)
			}
			page.Offset = cmp.Or(page.Offset, at.Offset)
			if len(page.Items) > 0 || page.Offset != at.Offset {
				if err := q.put(ctx, page); err != nil {
					return err
				}
			}
			at.Offset, more = page.Offset, page.More
			wait.Reset()
			return nil
		})
		class := rpcerr.Of(err)
		transient := class.Transient() || class == rpcerr.Missing && served
		served = served || answered
		delay := s.config.Interval
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && !transient:
			return err
		case err != nil:
			delay = wait.NextBackOff()
		case more:
			delay = 0
		}
		if errors.Is(err, errQuiet) {
			err = nil // a stream may have nothing to say
			wait.Reset()
		}
		s.health.set(calling, err)
		if pace.Sleep(ctx, delay) != nil {
			return nil
		}
	}
}

var errQuiet = status.Error(codes.DeadlineExceeded, "the stream was silent for longer than the timeout")

// call makes one call and hands on its responses. It calls working when the server has accepted a stream.
func (s *Source[Req, Resp]) call(ctx context.Context, at Position, working func(), handle func(*Resp) error) (err error) {
	// The caller's functions run on the partition's goroutine, where a panic would end the process.
	defer func() {
		if cause := recover(); cause != nil {
			s.config.Logger.Error("panicked", "partition", at.Partition, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	request, err := s.config.Request(at)
	if err != nil {
		return err
	}
	if s.config.Poll != nil {
		ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
		defer cancel()
		response, err := s.config.Poll(ctx, request)
		if err != nil {
			return err
		}
		return handle(response)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := cmp.Or(s.config.Timeout, never)
	silence := time.AfterFunc(timeout, func() { cancel(errQuiet) })
	defer silence.Stop()
	stream, err := s.config.Stream(ctx, request)
	if err != nil {
		return err
	}
	if header, _ := stream.Header(); header != nil { // if there is none, Recv tells why
		working()
	}
	for {
		response, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		}
		silence.Stop() // waiting for the queue is not the server's silence
		if err := handle(response); err != nil {
			return err
		}
		silence.Reset(timeout)
	}
}

const never = time.Duration(1 << 62)
