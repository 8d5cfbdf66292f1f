package connector

import (
	"context"
	"errors"
	"net/http"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/rpcerr"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// actionTimeout bounds an operator's request to a sink whose target does not answer.
const actionTimeout = 20 * time.Second

// Rewind makes a sink continue from a place in its feed, and returns its checkpoint before and after. The
// replica that delivers follows within about a second, also if it had stopped. It refuses a place at which
// the sink would stop and, without skip, one that would pass over events.
func (r *Runner) Rewind(ctx context.Context, id string, to Start, skip bool) (was, now int64, err error) {
	k, err := r.sink(id)
	if err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	now, _, err = k.locate(ctx, to)
	if errors.Is(err, fault.ErrExpired) {
		return 0, 0, problem.New(http.StatusGone, fault.ErrExpired.Reason, "%v (which is the oldest event kept)", err)
	}
	if err != nil {
		return 0, 0, forOperator(err)
	}
	if _, err := r.states.open(ctx); err != nil {
		return 0, 0, forOperator(err)
	}
	err = k.with(ctx, func(s *openSink) error {
		stored, err := s.Load(ctx, id)
		if err != nil {
			return err
		}
		was = stored.ID
		if now > was && !skip {
			return problem.New(http.StatusConflict, "WOULD_SKIP",
				"sink %q is at id %d, so it would never get its events from %d to %d; if that is meant, ask to skip them", id, was, was+1, now)
		}
		return s.moveTo(ctx, now)
	})
	if err == nil {
		// The operator may have chosen the very checkpoint that was refused.
		err = r.states.setStop(ctx, id, stop{})
	}
	return was, now, forOperator(err)
}

func (s *openSink) moveTo(ctx context.Context, after int64) error {
	name, store := s.config.Name, s.config.DeadLetters
	if s.ownStore {
		return store.Reset(ctx, name, after)
	}
	for {
		from, err := s.Load(ctx, name)
		if err == nil {
			err = s.Apply(ctx, consumer.Batch{Consumer: name, From: from, To: consumer.Checkpoint{ID: after, Valid: true}})
		}
		if err == nil {
			return store.ResetPurpose(ctx, name)
		}
		if !errors.Is(err, consumer.ErrMoved) {
			return err
		}
	}
}

// unknownHead is the head of a producer that has only the plain contract.
const unknownHead = -1

// locate asks the sink's feed for the id of a start, and for its head. The feed refuses a start that is
// beyond its head, or from which retention has dropped some of the sink's events.
func (k *sink) locate(ctx context.Context, start Start) (after, head int64, err error) {
	conn, err := k.connect()
	if err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	from := k.spec.From
	req := &outfeedv1.SubscribeRequest{
		Filter: &outfeedv1.Filter{EntityTypes: from.Types, EventTypes: from.EventTypes, TenantIds: from.Tenants, Changed: from.Changed},
		Start:  &outfeedv1.SubscribeRequest_AfterId{AfterId: start.After}, UntilHead: true, OmitPayloads: true, MaxBatchEvents: 1,
	}
	if !start.Since.IsZero() {
		req.Since = timestamppb.New(start.Since)
	}
	var first *outfeedv1.SubscribeResponse
	stream, err := outfeedv1.NewFeedServiceClient(conn).Subscribe(ctx, req)
	if err == nil {
		first, err = stream.Recv()
	}
	switch {
	case rpcerr.Of(err) != rpcerr.Missing:
		return first.GetPosition(), first.GetHead(), fault.FromStatus(err)
	case req.Since != nil:
		return 0, 0, fault.ErrInvalid.New("the feed of sink %q has only the plain contract, which cannot find a time; give an id", k.spec.ID)
	}
	return start.After, unknownHead, nil
}

// forOperator lets the cause of a failure through: those who may ask can read a sink's errors anyway.
func forOperator(err error) error {
	if err == nil || errors.As(err, new(*problem.Details)) {
		return err
	}
	refusal, ok := errors.AsType[*fault.Error](err)
	if ok && refusal.Kind != fault.ErrUnauthenticated { // which is the sink's token, not the caller's
		return err
	}
	return problem.New(http.StatusBadGateway, "SINK_FAILED", "%s", errorText(err))
}
