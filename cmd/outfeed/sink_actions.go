package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfeed/outfeed/consumer"
)

// What an operator can do to a sink. Each action builds a sink of its own, so it
// works on any replica, whether or not that one delivers.

// replay sends a range of history beside the live delivery, and leaves the
// checkpoint alone. It retries a failing target until ctx ends. observe may be nil.
func (k *configuredSink) replay(ctx context.Context, bounds consumer.Range, observe func(consumer.Status)) error {
	sink, err := k.open(ctx)
	if err != nil {
		return err
	}
	defer sink.release()
	settings := k.settings(sink)
	settings.Observe = observe
	return consumer.Replay(ctx, k.conn, settings, bounds, sink)
}

// rewind makes the sink continue after an id, or with 0 from the oldest event
// kept. The replica that delivers follows within about a second, also if it had stopped.
func (k *configuredSink) rewind(ctx context.Context, after int64) error {
	if after < 0 {
		return fmt.Errorf("id %d is negative", after)
	}
	sink, err := k.open(ctx)
	if err != nil {
		return err
	}
	defer sink.release()
	if sink.ownStore {
		return sink.letters.Reset(ctx, k.config.ID, after)
	}
	for {
		from, err := sink.Load(ctx, k.config.ID)
		if err == nil {
			err = sink.Apply(ctx, consumer.Batch{Consumer: k.config.ID, From: from, To: consumer.Checkpoint{ID: after, Valid: true}})
		}
		if err == nil {
			return sink.letters.ResetPurpose(ctx, k.config.ID)
		}
		if !errors.Is(err, consumer.ErrMoved) {
			return err
		}
	}
}

// inspect reads the stored checkpoint, and gives use the store that holds the
// sink's dead letters, which is good only until use returns.
func (k *configuredSink) inspect(ctx context.Context, use func(stored consumer.Checkpoint, letters *consumer.Store) error) error {
	sink, err := k.open(ctx)
	if err != nil {
		return err
	}
	defer sink.release()
	stored, err := sink.Load(ctx, k.config.ID)
	if err != nil {
		return err
	}
	return use(stored, sink.letters)
}
