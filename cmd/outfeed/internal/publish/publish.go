// Package publish sends JSON lines to an ingest service, in order, so that a bad line fails alone.
package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/connector/ingest"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/pace"
	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
)

const (
	// One stream carries at most this much, which is also the most that a failure leaves in doubt.
	chunkLines = 1024
	chunkBytes = 8 << 20
	// readAhead bounds the lines in memory beyond a chunk.
	readAhead = 64
	// linger is how long a chunk waits for its next line.
	linger = 5 * time.Millisecond
	// decodable is the size of message that a server decodes whatever its max_message_bytes.
	decodable = 1 << 20
	// patience is how long a queue may stay full.
	patience = time.Minute
)

// Job says how lines become messages. Each line is one message's payload.
type Job struct {
	Stream     string
	Attributes map[string]string
	// AttributePaths take attributes from each line. A line without one is refused, unless Attributes has it.
	AttributePaths map[string]string
	FromLine       int

	Progress func(Progress)
	Refused  func(line int, cause string)
}

// Progress is how far a job has come.
type Progress struct {
	Published, Refused int
	// Line is the last line up to which all are published or refused, and Bytes about where it ends.
	Line  int
	Bytes int64
	// InDoubt, if above Line, is the last line that a failed job may have committed.
	InDoubt int
}

// Validate refuses what would fail or lose every line.
func (j Job) Validate() error {
	if j.FromLine < 1 {
		return errors.New("--from-line: lines count from 1")
	}
	if j.Attributes["idempotency_key"] != "" {
		return errors.New("--attr idempotency_key would make every line a repeat of the first; use --attr-from")
	}
	for name := range j.AttributePaths {
		if !utf8.ValidString(name) {
			return errors.New("--attr-from: a name is not valid UTF-8")
		}
	}
	sample := feed.Event{EntityType: "-", EntityID: "-", Type: "-", Metadata: j.Attributes}
	if j.Stream != "" {
		sample.EntityType = j.Stream
	}
	if err := sample.Validate(); err != nil {
		return fmt.Errorf("--stream or --attr: %w", err)
	}
	return nil
}

// Run publishes all of input. It stops at the first failure that is not one line's own. Since a read
// cannot be interrupted, one may then still be waiting on input.
func (j Job) Run(ctx context.Context, client ingestv1.IngestClient, input io.Reader) (Progress, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan line, readAhead)
	var readErr error
	go func() {
		defer close(lines)
		readErr = j.read(ctx, input, lines)
	}()
	s := &sender{job: j, client: client, done: Progress{Line: j.FromLine - 1}}
	for {
		chunk := gather(ctx, lines)
		if ctx.Err() != nil {
			return s.done, ctx.Err()
		} else if len(chunk) == 0 {
			return s.done, readErr
		}
		if err := s.sendAll(ctx, chunk); err != nil {
			return s.done, err
		}
	}
}

// gather waits for a line, and returns it with those that follow without a pause. No stream stays
// open while the input is silent, which the server would not allow for long.
func gather(ctx context.Context, lines <-chan line) (chunk []line) {
	pause := time.NewTimer(linger)
	pause.Stop()
	for size := 0; len(chunk) < chunkLines && size < chunkBytes; pause.Reset(linger) {
		select {
		case l, ok := <-lines:
			if !ok {
				return chunk
			}
			chunk, size = append(chunk, l), size+len(l.request.GetPayload())
		case <-pause.C:
			return chunk
		case <-ctx.Done():
			return nil
		}
	}
	return chunk
}

type sender struct {
	job    Job
	client ingestv1.IngestClient
	done   Progress
}

func (s *sender) sendAll(ctx context.Context, lines []line) error {
	wait, moved := pace.Backoff(2*time.Second), time.Now()
	for len(lines) > 0 {
		if l := lines[0]; l.refusal != nil {
			s.job.Refused(l.number, l.refusal.Error())
			s.done.Refused++
			lines = s.pass(lines, 1)
			continue
		}
		run := sendable(lines)
		accepted, counted, err := s.stream(ctx, run)
		if accepted > 0 {
			s.done.Published += accepted
			lines, moved = s.pass(lines, accepted), time.Now()
			wait.Reset()
		}
		switch code := status.Code(err); {
		case err == nil:
		case code == codes.InvalidArgument && (counted || len(run) == 1), code == codes.ResourceExhausted && !counted && large(run[0]):
			lines[0].refusal = errors.New(status.Convert(err).Message())
		case code == codes.ResourceExhausted && counted && time.Since(moved) < patience:
			if accepted == 0 {
				if err := pace.Sleep(ctx, wait.NextBackOff()); err != nil {
					return err
				}
			}
		default:
			return err
		}
		s.done.InDoubt = 0
	}
	return nil
}

func (s *sender) pass(lines []line, n int) []line {
	s.done.Line, s.done.Bytes = lines[n-1].number, lines[n-1].read
	s.job.Progress(s.done)
	return lines[n:]
}

// sendable returns the lines for one stream. A large one goes alone, because a server that cannot
// decode a message does not say which it was.
func sendable(lines []line) []line {
	n := 1
	for n < len(lines) && lines[n].refusal == nil && !large(lines[n]) && !large(lines[n-1]) {
		n++
	}
	return lines[:n]
}

func large(l line) bool { return proto.Size(l.request) > decodable }

// stream sends lines in one call. counted tells whether the server has said how many it accepted.
func (s *sender) stream(ctx context.Context, lines []line) (accepted int, counted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	stream, err := s.client.PublishStream(ctx)
	if err != nil {
		return 0, false, err
	}
	for _, l := range lines {
		if stream.Send(l.request) != nil {
			break // CloseAndRecv tells why
		}
	}
	_, err = stream.CloseAndRecv()
	switch status.Code(err) {
	case codes.OK:
		return len(lines), true, nil
	case codes.Unauthenticated, codes.Unimplemented:
	default:
		s.done.InDoubt = lines[len(lines)-1].number
	}
	for _, value := range stream.Trailer().Get(ingest.AcceptedTrailer) {
		if n, parseErr := strconv.Atoi(value); n == len(lines) {
			return n, true, nil
		} else if parseErr == nil && n >= 0 && n < len(lines) {
			return n, true, err
		}
	}
	return 0, false, err
}
