package consumer

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/shard"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// readBatches is one subscription to FeedService. It returns nil at the end of the range.
func (r *reader) readBatches(ctx context.Context, conn grpc.ClientConnInterface, cancel context.CancelCauseFunc) error {
	// The watchdog runs only while the producer is awaited, so a slow sink cannot set it off.
	watchdog := time.AfterFunc(r.cfg.patience(), func() { cancel(errSilent) })
	defer watchdog.Stop()

	cursor, err := r.at.resumeCursor()
	if err != nil {
		return err
	}
	stream, err := openStream(ctx, conn, pb.FeedService_Subscribe_FullMethodName, r.request(cursor), grpc.ForceCodecV2(codec{}))
	if err != nil {
		return err
	}
	var keys keyring
	passed := r.passed
	for first := true; ; first = false {
		resp, _ := responses.Get().(*response)
		err := stream.RecvMsg(resp)
		switch {
		case errors.Is(err, io.EOF) && !first && (r.until > 0 || !r.follow):
			return nil
		case err != nil && first:
			return r.explainRefusal(ctx, conn, cursor, err)
		case err != nil:
			return err
		}
		r.batched = true
		if r.cfg.Keys {
			if err := keys.fill(ctx, conn, resp.events); err != nil {
				return err
			}
		}
		watchdog.Stop()
		if first {
			r.skips.Store(new(resp.skips))
			if err := r.handled.checkHistory(resp); err != nil {
				return err
			}
		}
		r.connected(resp.head)
		if !r.follow && r.firstHead == 0 {
			if resp.head == 0 {
				return nil
			}
			r.firstHead = resp.head
		}
		if first && cursor != "" && resp.position != resp.skips.Settle(r.at.ID) && r.since.IsZero() {
			return fault.ErrBadCursor.New("the checkpoint is at id %d but its cursor at %d; to move a checkpoint, reset it", r.at.ID, resp.position)
		}
		resp.opening = r.passed == passed
		if resp.position >= r.at.ID {
			if err := r.checkEvents(resp); err != nil {
				return err
			}
			if err := r.pass(ctx, resp); err != nil {
				return err
			}
		}
		if r.finished() {
			return nil
		}
		if first {
			// A producer that is slow to gather this batch would never get it through in a fixed time.
			watchdog.Reset(r.cfg.patience() << min(r.stalls, 5))
		} else {
			watchdog.Reset(r.cfg.patience())
		}
	}
}

// checkEvents makes sure that a response's ids rise from the reader's position, and notes the last. It also
// finds a producer that ignores the filter on changed columns.
func (r *reader) checkEvents(resp *response) error {
	for i := range resp.events {
		if err := checkOrder(max(r.at.ID, resp.lastID), resp.events[i].ID); err != nil {
			return err
		}
		if len(r.cfg.Changed) > 0 && len(resp.events[i].Changed) == 0 && resp.events[i].Type != erased.EventType {
			return oldProducer("filter on changed columns")
		}
		resp.lastID = resp.events[i].ID
	}
	return nil
}

func (c *Config) filter() *pb.Filter {
	return &pb.Filter{EntityTypes: c.Types, EventTypes: c.EventTypes, TenantIds: c.Tenants, EntityIds: c.Entities, Changed: c.Changed}
}

func shardMessage(s shard.Shard) *pb.Shard {
	if s.Count <= 1 {
		return nil
	}
	return &pb.Shard{Index: int32(s.Index), Count: int32(s.Count)}
}

func (r *reader) request(cursor string) *pb.SubscribeRequest {
	req := &pb.SubscribeRequest{
		Filter:             r.cfg.filter(),
		UntilId:            r.until,
		UntilHead:          !r.follow,
		FirstHead:          r.firstHead,
		IncludeState:       r.cfg.State,
		StateAcrossTenants: r.cfg.stateAcrossTenants,
		HeartbeatMillis:    int32(r.cfg.Heartbeat.Milliseconds()),
	}
	req.Filter.EventTypes = r.cfg.subscribedTypes()
	req.Shard = shardMessage(r.cfg.shard)
	if !r.since.IsZero() {
		req.Since = timestamppb.New(r.since)
	}
	switch {
	case cursor != "":
		req.Start = &pb.SubscribeRequest_Cursor{Cursor: cursor}
	case r.at.ID != 0:
		req.Start = &pb.SubscribeRequest_AfterId{AfterId: r.at.ID}
	case !r.at.Valid && r.cfg.FromNow:
		req.Start = &pb.SubscribeRequest_FromNow{FromNow: true}
	}
	return req
}

// oldProducer is an outage, which another replica or an upgrade ends.
func oldProducer(cannot string) error {
	return status.Errorf(codes.Unavailable, "a producer of release 0.1 cannot %s; upgrade the producer", cannot)
}

// explainRefusal returns the error that a subscription began with, unless that calls a sound checkpoint
// garbled: the producer then takes the cursor without its id.
func (r *reader) explainRefusal(ctx context.Context, conn grpc.ClientConnInterface, cursor string, refusal error) error {
	whole, inside := strings.CutPrefix(cursor, cursorAt(r.at.ID, ""))
	if !inside || whole == "" || strings.Contains(whole, ".") || !errors.Is(fault.FromStatus(refusal), ErrBadCursor) {
		return refusal
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req := r.request(whole)
	req.IncludeState, req.OmitPayloads, req.MaxBatchEvents = false, true, 1
	stream, err := openStream(ctx, conn, pb.FeedService_Subscribe_FullMethodName, req)
	if err != nil {
		return err
	}
	var opening pb.SubscribeResponse
	if err := stream.RecvMsg(&opening); err != nil {
		return err
	}
	if opening.GetPosition() < r.at.ID {
		return refusal
	}
	return oldProducer("resume from this checkpoint, which lies inside a batch")
}

// openStream starts a call with one request and a stream of responses.
func openStream(ctx context.Context, conn grpc.ClientConnInterface, method string, req proto.Message, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method, opts...)
	if err != nil {
		return nil, err
	}
	// After io.EOF, the first receive has the real error.
	if err := stream.SendMsg(req); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return stream, stream.CloseSend()
}
