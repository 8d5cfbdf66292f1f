package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/ops"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/rpcerr"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// unknownHead is the head of a producer that has only the plain contract.
const unknownHead = -1

// locate asks the sink's feed for the id of a start, and for its head. The feed refuses a start that is
// beyond its head, or from which retention has dropped some of the sink's events.
func (k *configuredSink) locate(ctx context.Context, start ops.Start) (after, head int64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	from := k.config.From
	req := &outfeedv1.SubscribeRequest{
		Filter: &outfeedv1.Filter{EntityTypes: from.Types, EventTypes: from.EventTypes, TenantIds: from.Tenants},
		Start:  &outfeedv1.SubscribeRequest_AfterId{AfterId: start.After}, UntilHead: true, OmitPayloads: true, MaxBatchEvents: 1,
	}
	if !start.Since.IsZero() {
		req.Since = timestamppb.New(start.Since)
	}
	var first *outfeedv1.SubscribeResponse
	stream, err := outfeedv1.NewFeedServiceClient(k.conn).Subscribe(ctx, req)
	if err == nil {
		first, err = stream.Recv()
	}
	switch {
	case rpcerr.Of(err) != rpcerr.Missing:
		return first.GetPosition(), first.GetHead(), fault.FromStatus(err)
	case req.Since != nil:
		return 0, 0, fault.ErrInvalid.New("the feed of sink %q has only the plain contract, which cannot find a time; give an id", k.config.ID)
	}
	return start.After, unknownHead, nil
}

// replayRange checks a range. An until of 0 is the head. The range begins after the id after, and ends with last
// unless it ends at the head and that moves.
func (k *configuredSink) replayRange(ctx context.Context, from ops.Start, until int64) (bounds consumer.Range, after, last int64, err error) {
	after, head, err := k.locate(ctx, from)
	if err != nil {
		return bounds, 0, 0, err
	}
	last = until
	if head != unknownHead {
		last = min(cmp.Or(until, head), head)
		if last <= after {
			return bounds, 0, 0, fault.ErrInvalid.New("the range is empty: it begins after id %d and ends with id %d", after, last)
		}
	}
	return consumer.Range{After: from.After, Since: from.Since, Until: until}, after, last, nil
}

// rewindTo is rewind for an operator: it refuses a start at which the sink would stop and, without skip,
// one that would pass over events.
func (k *configuredSink) rewindTo(ctx context.Context, to ops.Start, skip bool) (was, now int64, err error) {
	now, _, err = k.locate(ctx, to)
	if errors.Is(err, fault.ErrExpired) {
		return 0, 0, problem.New(http.StatusGone, fault.ErrExpired.Reason, "%v (which is the oldest event kept)", err)
	} else if err != nil {
		return 0, 0, err
	}
	err = k.inspect(ctx, func(stored consumer.Checkpoint, _ *consumer.Store) error {
		if was = stored.ID; now > was && !skip {
			return problem.New(http.StatusConflict, "WOULD_SKIP",
				"sink %q is at id %d, so it would never get its events from %d to %d; if that is meant, ask to skip them", k.config.ID, was, was+1, now)
		}
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	return was, now, k.rewind(ctx, now)
}
