package api

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/host"
)

// serveRPC runs a gRPC call with the caller's access, and turns its error into a status.
func (g gate) serveRPC(ctx context.Context, call func(access) error) error {
	var authorization string
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		authorization = values[0]
	}
	a, err := g.enter(ctx, authorization)
	if err == nil {
		err = call(a)
	}
	switch failure, ours := errors.AsType[*fault.Error](err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case !ours:
		return err // from the stream itself
	default:
		if failure.Cause != nil {
			method, _ := grpc.Method(ctx)
			host.Logger(g.feed).WarnContext(ctx, "a call failed", "method", method, "error", failure)
		}
		// Clients in other languages read a trailer more easily than ErrorInfo.
		_ = grpc.SetTrailer(ctx, metadata.Pairs("outfeed-reason", failure.Kind.Reason))
		return failure.GRPCStatus().Err()
	}
}

// unary is serveRPC for a call with one response.
func unary[R any](ctx context.Context, g gate, call func(access) (*R, error)) (response *R, err error) {
	err = g.serveRPC(ctx, func(a access) error {
		response, err = call(a)
		return err
	})
	return response, err
}
