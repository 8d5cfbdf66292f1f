package intake

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Transient reports whether err is a gRPC status that the same call may not get next time. INTERNAL
// and UNKNOWN count, since that is what broken connections and crashed handlers give.
func Transient(err error) bool {
	s, ok := status.FromError(err)
	switch s.Code() {
	case codes.Unavailable, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted, codes.Canceled, codes.Internal, codes.Unknown:
		return ok
	}
	return false
}
