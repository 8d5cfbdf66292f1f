package eventuous

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/internal/dial"
)

// The defaults of the sinks that speak Eventuous's contracts.
const (
	DefaultPartitions = 1
	DefaultMaxBatch   = 500
)

// Check validates the keys that those sinks share.
func Check(endpoint dial.Config, authorization string, partitions, maxBatch int) error {
	errs := []error{endpoint.Validate()}
	if authorization != "" && endpoint.Token != "" {
		errs = append(errs, errors.New("authorization: set it or token, not both"))
	}
	if strings.TrimSpace(authorization) != authorization || strings.ContainsFunc(authorization, func(r rune) bool { return r < ' ' || r > '~' }) {
		errs = append(errs, errors.New("authorization: may hold only printable ASCII, with no space at either end"))
	}
	if partitions < 1 || partitions > 1024 {
		errs = append(errs, errors.New("concurrency_limit: want 1 to 1024"))
	}
	if maxBatch < 1 || maxBatch > 4096 {
		errs = append(errs, errors.New("batch_size: want 1 to 4096"))
	}
	return errors.Join(errs...)
}

// Dial connects to an endpoint or a sidecar. authorization, unless empty, is the whole header of each call.
func Dial(endpoint dial.Config, authorization string, log *slog.Logger) (*grpc.ClientConn, error) {
	if authorization == "" {
		return endpoint.Dial(log)
	}
	return endpoint.Dial(log, grpc.WithPerRPCCredentials(authorizationHeader(authorization)))
}

type authorizationHeader string

func (h authorizationHeader) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": string(h)}, nil
}

func (authorizationHeader) RequireTransportSecurity() bool { return false }
