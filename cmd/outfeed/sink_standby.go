package main

import (
	"context"
	"errors"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/pace"
)

// awaitRival returns an error once this sink is found to stand by for another sink that has only its id
// in common with it, and nil when ctx ends.
func (k *configuredSink) awaitRival(ctx context.Context) error {
	for pause := time.Second; pace.Sleep(ctx, pause) == nil; pause = min(2*pause, time.Minute) {
		if !k.waiting.Load() {
			continue
		}
		// Any other failure shows when the sink gets its turn.
		err := k.checkRivals(ctx)
		if errors.Is(err, consumer.ErrOtherPurpose) {
			return err
		}
		k.mu.Lock()
		if err == nil && k.waiting.Load() { // An earlier rival has gone.
			k.current.enter(sinkStandby, nil)
		}
		k.mu.Unlock()
	}
	return nil
}

func (k *configuredSink) checkRivals(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	sink, err := k.open(ctx)
	if err != nil {
		return err
	}
	defer sink.release()
	return consumer.CheckRivals(ctx, k.conn, k.settings(sink), sink)
}
