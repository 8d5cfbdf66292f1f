package main

import (
	"context"
	"time"

	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/pull"
	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/internal/rpcerr"
)

// reflectWithin is how long the start waits for a server's descriptors before it leaves them to the task.
const reflectWithin = 2 * time.Second

func init() {
	addSourceKind(sourceKind[pull.Config]{name: "grpc_pull", validate: validatePull, prepare: preparePull})
}

func validatePull(source config.Source, c pull.Config) error {
	if !c.Local() || c.Method == "" {
		return nil
	}
	_, err := c.Plan(context.Background(), source.ID, nil)
	return err
}

func preparePull(ctx context.Context, s *server, source config.Source, c pull.Config) (task, error) {
	if err := s.checkLeases(ctx); err != nil {
		return nil, err
	}
	log := s.log.With("source", source.ID)
	conn, err := c.Connect(log)
	if err != nil {
		return nil, err
	}
	s.onClose(func() { _ = conn.Close() })

	// A mistake in the configuration stops the start. A server that is away, or refuses us, does not.
	var plan *pull.Plan
	if !c.Local() {
		briefly, cancel := context.WithTimeout(ctx, reflectWithin)
		defer cancel()
		if plan, err = c.Plan(briefly, source.ID, conn); err != nil {
			if _, answered := status.FromError(err); !answered {
				return nil, err
			}
			plan = nil
		}
	}
	return func(ctx context.Context) error {
		if plan == nil {
			found, err := c.Plan(ctx, source.ID, conn)
			if rpcerr.Of(err).Transient() {
				return err
			} else if err != nil {
				return permanent(err)
			}
			plan = found
		}
		settings := plan.Source(ctx, conn)
		settings.Logger, settings.OnHealth = log, s.tasks.sourceHealth(source.ID)
		puller, err := grpcpull.New(ctx, s.feed, settings)
		if err != nil {
			return err
		}
		return permanent(puller.Run(ctx))
	}, nil
}
