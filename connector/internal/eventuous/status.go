package eventuous

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Rejected reports whether a call's error can be the fault of the event that it carried. An outage, a
// timeout, a refused token or a missing service would fail any event, and so is no reason for a dead letter.
func Rejected(err error) bool {
	s, ok := status.FromError(err)
	if !ok {
		return false
	}
	switch s.Code() {
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange, codes.AlreadyExists, codes.NotFound, codes.DataLoss:
		return true
	case codes.Unknown, codes.Internal:
		// Servers report a handler's exception so, but gRPC also a proxy's reset or error page.
		return !strings.Contains(s.Message(), "RST_STREAM") && !strings.Contains(s.Message(), "unexpected HTTP status") &&
			!strings.Contains(s.Message(), "unexpected content-type") && !strings.Contains(s.Message(), "without sending trailers")
	case codes.ResourceExhausted:
		// Only the text tells a message that is too large, in gRPC's own servers, from a rate limit.
		return strings.Contains(s.Message(), "larger than max") || strings.Contains(s.Message(), "message exceeds")
	}
	return false
}
