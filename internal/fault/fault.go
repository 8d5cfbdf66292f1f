// Package fault is the one table of Outfeed's errors and of how they cross gRPC.
package fault

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Domain is the domain of every ErrorInfo.
const Domain = "outfeed"

// Kind is a class of error. Each is a sentinel for errors.Is.
type Kind struct {
	Reason string
	Code   codes.Code
	text   string
}

func (k *Kind) Error() string { return k.text }

// The kinds.
var (
	ErrInvalid            = &Kind{"INVALID_REQUEST", codes.InvalidArgument, "invalid request"}
	ErrLimit              = &Kind{"LIMIT_EXCEEDED", codes.InvalidArgument, "limit exceeded"}
	ErrBadCursor          = &Kind{"CURSOR_INVALID", codes.InvalidArgument, "garbled cursor"}
	ErrForeign            = &Kind{"CURSOR_FOREIGN", codes.FailedPrecondition, "cursor of another feed"}
	ErrRewound            = &Kind{"CURSOR_REWOUND", codes.FailedPrecondition, "history was rewound"}
	ErrBeyondHead         = &Kind{"ID_BEYOND_HEAD", codes.FailedPrecondition, "id beyond the head"}
	ErrNotTracked         = &Kind{"NOT_TRACKED", codes.FailedPrecondition, "type is not tracked"}
	ErrExpired            = &Kind{"POSITION_EXPIRED", codes.OutOfRange, "position expired"}
	ErrTooManySubscribers = &Kind{"TOO_MANY_SUBSCRIBERS", codes.ResourceExhausted, "too many subscribers"}
	ErrUnauthenticated    = &Kind{"UNAUTHENTICATED", codes.Unauthenticated, "not authenticated"}
	ErrPermissionDenied   = &Kind{"PERMISSION_DENIED", codes.PermissionDenied, "permission denied"}
	ErrUnavailable        = &Kind{"UNAVAILABLE", codes.Unavailable, "feed unavailable"}
)

var kinds = []*Kind{
	ErrInvalid, ErrLimit, ErrBadCursor, ErrForeign, ErrRewound, ErrBeyondHead, ErrNotTracked, ErrExpired,
	ErrTooManySubscribers, ErrUnauthenticated, ErrPermissionDenied, ErrUnavailable,
}

// Error is an error of a kind. Its Message is fit for a remote caller; its Cause stays in this process.
type Error struct {
	Kind    *Kind
	Message string
	Cause   error
}

// New returns an error of kind k.
func (k *Kind) New(format string, args ...any) *Error {
	return &Error{Kind: k, Message: k.text + ": " + fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Cause == nil {
		return e.Message
	}
	return e.Message + ": " + e.Cause.Error()
}

// Is matches the error's kind.
func (e *Error) Is(target error) bool { return target == error(e.Kind) }

func (e *Error) Unwrap() error { return e.Cause }

// GRPCStatus lets a handler return the error as it is, and a client read its code.
func (e *Error) GRPCStatus() *status.Status {
	plain := status.New(e.Kind.Code, e.Message)
	if detailed, err := plain.WithDetails(&errdetails.ErrorInfo{Domain: Domain, Reason: e.Kind.Reason}); err == nil {
		return detailed
	}
	return plain
}

// Of gives err its kind. An error without one comes from the database or a resolver: the caller
// learns only that it should try again.
func Of(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if k, ok := errors.AsType[*Kind](err); ok {
		return &Error{Kind: k, Message: err.Error()}
	}
	e := ErrUnavailable.New("the database cannot answer")
	e.Cause = err
	return e
}

// Wrap is Of for a call's result: nil stays nil, and once ctx has ended, its cause is the error.
func Wrap(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return Of(err)
}

// FromStatus restores the kind of an error that came over gRPC. Any other error is returned unchanged.
func FromStatus(err error) error {
	s, ok := status.FromError(err)
	if !ok || s == nil {
		return err
	}
	for _, detail := range s.Details() {
		info, ok := detail.(*errdetails.ErrorInfo)
		if !ok || info.GetDomain() != Domain {
			continue
		}
		for _, k := range kinds {
			if k.Reason == info.GetReason() {
				return &Error{Kind: k, Message: s.Message()}
			}
		}
	}
	return err
}
