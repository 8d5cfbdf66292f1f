// Package rpcerr says what a failed gRPC call means, for every client in this module.
package rpcerr

import (
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Class is the meaning of a call's error.
type Class int

const (
	// None is nil, or an error that is no gRPC status.
	None Class = iota
	// Unreachable means that the server is away, or that something on the way answered in its place.
	Unreachable
	// Interrupted is a timeout, a cancellation, a conflict or a rate limit.
	Interrupted
	// Failed is a handler that crashed or a message that is too large. The cause may be the request, and may pass.
	Failed
	// Rejected is the server's refusal of this request.
	Rejected
	// Denied is the server's refusal of the caller.
	Denied
	// Missing means that the server lacks the method. Envoy says the same while it has no route, so a
	// client that the method has served before takes it for an outage.
	Missing
)

// gRPC gives an error page or a broken stream a code that a server could have sent, such as
// UNIMPLEMENTED for a 404. Only its words tell them apart.
var (
	transportWords = []string{
		"unexpected HTTP status", "unexpected content-type", "malformed header", "malformed http-status",
		"RST_STREAM", "without sending trailers",
	}
	tooLargeWords = []string{"larger than max", "message exceeds"}
)

// Of classifies err, which may wrap its status.
func Of(err error) Class {
	s, ok := status.FromError(err)
	if err == nil || !ok {
		return None
	}
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(s.Message(), word) })
	}
	code := s.Code()
	switch code {
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange, codes.AlreadyExists, codes.NotFound, codes.DataLoss:
		return Rejected // The transport makes none of these, whatever their messages quote.
	}
	switch {
	case code == codes.Unavailable, says(transportWords...), code == codes.Internal && says("unexpected EOF"):
		return Unreachable
	case code == codes.Unknown, code == codes.Internal, code == codes.ResourceExhausted && says(tooLargeWords...):
		return Failed
	case code == codes.Unauthenticated, code == codes.PermissionDenied:
		return Denied
	case code == codes.Unimplemented:
		return Missing
	}
	return Interrupted
}

// Transient reports whether the same call may succeed later.
func (c Class) Transient() bool { return c == Unreachable || c == Interrupted || c == Failed }

// Final reports whether the same call would get the same answer.
func (c Class) Final() bool { return c == Rejected || c == Denied || c == Missing }

// BlamesRequest reports whether what the call carried can be the cause. Any other error would meet every
// request, and so is no reason for a dead letter.
func (c Class) BlamesRequest() bool { return c == Rejected || c == Failed }
