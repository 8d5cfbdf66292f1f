package consumer

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/internal/fault"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// readBatches is one subscription to FeedService. It returns nil at the end of the range.
func (r *reader) readBatches(ctx context.Context, conn grpc.ClientConnInterface, cancel context.CancelCauseFunc) error {
	// The watchdog runs only while the producer is awaited, so a slow sink cannot set it off.
	watchdog := time.AfterFunc(r.cfg.patience(), func() { cancel(errSilent) })
	defer watchdog.Stop()

	before, witness, err := r.at.cursors()
	if err != nil {
		return err
	}
	stream, err := openStream(ctx, conn, pb.FeedService_Subscribe_FullMethodName, r.request(before), grpc.ForceCodecV2(codec{}))
	if err != nil {
		return err
	}
	var keys keyring
	passed := r.passed
	for first := true; ; first = false {
		resp, _ := responses.Get().(*response)
		if err := stream.RecvMsg(resp); errors.Is(err, io.EOF) && !first && (r.until > 0 || !r.follow) {
			return nil
		} else if err != nil {
			return err
		}
		// The witness is checked after the stream has opened, so that no restore can fall between the two.
		if first && witness != "" {
			if err := r.checkCursor(ctx, conn, witness); err != nil {
				return err
			}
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
		}
		r.connected(resp.head)
		if !r.follow && r.firstHead == 0 {
			if resp.head == 0 {
				return nil
			}
			r.firstHead = resp.head
		}
		if first && before != "" && witness == "" && resp.position != r.at.ID && r.since.IsZero() {
			return fault.ErrBadCursor.New("the checkpoint is at id %d but its cursor at %d; to move a checkpoint, reset it", r.at.ID, resp.position)
		}
		resp.before, before = before, resp.cursor
		resp.opening = r.passed == passed
		if resp.position >= r.at.ID {
			if err := r.trim(resp); err != nil {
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

// trim drops the events that a checkpoint inside a response has passed.
func (r *reader) trim(resp *response) error {
	if len(resp.events) > 0 && resp.events[0].ID <= r.at.ID {
		resp.events = slices.DeleteFunc(resp.events, func(e Event) bool { return e.ID <= r.at.ID })
	}
	for i := range resp.events {
		if err := checkOrder(resp.lastID, resp.events[i].ID); err != nil {
			return err
		}
		resp.lastID = resp.events[i].ID
	}
	return nil
}

func (c *Config) filter() *pb.Filter {
	return &pb.Filter{EntityTypes: c.Types, EventTypes: c.EventTypes, TenantIds: c.Tenants, EntityIds: c.Entities}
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

// checkCursor returns the error that the producer has for a cursor, if any.
func (r *reader) checkCursor(ctx context.Context, conn grpc.ClientConnInterface, cursor string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req := r.request(cursor)
	req.IncludeState, req.OmitPayloads, req.MaxBatchEvents = false, true, 1
	stream, err := openStream(ctx, conn, pb.FeedService_Subscribe_FullMethodName, req)
	if err != nil {
		return err
	}
	return stream.RecvMsg(&pb.SubscribeResponse{})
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
