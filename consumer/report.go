package consumer

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/reporting"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

const (
	// A change is reported within reportEvery, and no change every reportAtLeast.
	reportEvery   = 500 * time.Millisecond
	reportAtLeast = 10 * time.Second
	// reportRest follows a refusal, as from a server that lacks the call.
	reportRest = 5 * time.Minute
	// reportGrace is all that the last report can add to the end of Run.
	reportGrace = 250 * time.Millisecond
)

// startReports tells the producer how the consumer is doing, for its operators, until stop is called. It
// works beside the consumer, which neither waits for it nor learns of its failures.
func (r *reporter) startReports(ctx context.Context, conn grpc.ClientConnInterface) (stop func()) {
	cfg := *r.cfg // the sink may change it meanwhile
	if cfg.Service != "" {
		return func() {}
	}
	calls, abort := context.WithCancel(context.WithoutCancel(ctx))
	running, finish := context.WithCancel(calls)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			err := r.sendReports(calls, &cfg, running.Done(), conn)
			pause := max(cfg.Heartbeat, time.Second)
			if refusal(err) {
				pause = reportRest
			}
			if code := status.Code(err); code == codes.InvalidArgument {
				cfg.Logger.WarnContext(ctx, "the producer will not list this consumer", "error", err)
			}
			if pace.Sleep(running, pause) != nil {
				return
			}
		}
	}()
	return func() {
		finish()
		timer := time.AfterFunc(reportGrace, abort)
		<-done
		timer.Stop()
		abort()
	}
}

// sendReports is one stream of reports.
func (r *reporter) sendReports(ctx context.Context, cfg *Config, finish <-chan struct{}, conn grpc.ClientConnInterface) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewFeedServiceClient(pinned(conn)).ReportConsumer(ctx)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- stream.RecvMsg(new(pb.ReportConsumerResponse)) }()

	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	var last *pb.ReportConsumerRequest
	var sent time.Time
	for finished := false; ; {
		if next := r.report(); !proto.Equal(next, last) || time.Since(sent) >= reportAtLeast {
			message := proto.CloneOf(next)
			if last == nil {
				message.Name = cfg.Name
				message.Filter = cfg.filter()
			}
			message.CopyAsOf = r.asOf() // which is no change, since it moves with each heartbeat
			if stream.Send(message) != nil {
				return <-ended
			}
			last, sent = next, time.Now()
		}
		if finished {
			_ = stream.CloseSend()
			return <-ended
		}
		select {
		case err := <-ended:
			return err
		case <-finish:
			finished = true
		case <-ticker.C:
		}
	}
}

func (r *reporter) report() *pb.ReportConsumerRequest {
	r.mu.Lock()
	s, loaded, failed := r.status, r.loaded, r.unreported
	r.unreported = nil
	r.mu.Unlock()
	report := &pb.ReportConsumerRequest{Subscribed: s.Connected, Attempts: int32(min(s.Attempts, 1<<30))}
	report.CopyPhase = phaseMessages[s.Copy.Phase]
	report.Standby, report.SlowestShard = s.Standby, shardMessage(s.slowest)
	if loaded {
		report.Checkpoint = &s.Checkpoint
	}
	if err := cmp.Or(s.Err, failed, s.ConnErr); err != nil {
		report.Error = reporting.Clip(err.Error())
	}
	return report
}

var phaseMessages = map[Phase]pb.CopyPhase{
	Filling: pb.CopyPhase_COPY_PHASE_FILLING, CatchingUp: pb.CopyPhase_COPY_PHASE_CATCHING_UP, Consistent: pb.CopyPhase_COPY_PHASE_CONSISTENT,
}

func (r *reporter) asOf() *timestamppb.Timestamp {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.status.Copy.AsOf.IsZero() {
		return nil
	}
	return timestamppb.New(r.status.Copy.AsOf)
}
