package api

import (
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/status"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// reportSilence is how long a consumer may say nothing before it counts as gone.
const reportSilence = 35 * time.Second

type reportStream = grpc.ClientStreamingServer[outfeedv1.ReportConsumerRequest, outfeedv1.ReportConsumerResponse]

func (s feedService) ReportConsumer(stream reportStream) error {
	ctx := stream.Context()
	return s.gate.serveRPC(ctx, func(a access) error {
		reports, failed := receiveReports(stream)
		var reporter host.Reporter
		var ended <-chan struct{}
		for {
			select {
			case err := <-failed:
				if errors.Is(err, io.EOF) {
					return stream.SendAndClose(&outfeedv1.ReportConsumerResponse{})
				}
				return err
			case <-ended:
				return fault.ErrUnavailable.New("the server is shutting down")
			case <-time.After(reportSilence):
				return fault.ErrUnavailable.New("no report came for %s", reportSilence)
			case req := <-reports:
				if req.GetCheckpoint() < 0 {
					return fault.ErrInvalid.New("the checkpoint is %d; it must not be negative", req.GetCheckpoint())
				}
				if reporter == nil {
					who := feed.Identity{Name: req.GetName(), Filter: filterOf(req.GetFilter())}
					var err error
					reporter, err = a.newReporter(ctx, who)
					if err != nil {
						return err
					}
					defer reporter.Leave()
					defer s.clients.noteReports(a.client(peerAddress(ctx), who.Filter))()
					ended = reporter.Ended()
				}
				reporter.Report(reportedProgress(req))
			}
		}
	})
}

// receiveReports lets the handler wait for other things too. Only the handler's return ends a receive,
// so the goroutine ends just after it.
func receiveReports(stream reportStream) (<-chan *outfeedv1.ReportConsumerRequest, <-chan error) {
	reports, failed := make(chan *outfeedv1.ReportConsumerRequest), make(chan error, 1)
	go func() {
		for {
			req, err := stream.Recv()
			if err != nil {
				failed <- err
				return
			}
			select {
			case reports <- req:
			case <-stream.Context().Done():
				failed <- stream.Context().Err()
				return
			}
		}
	}()
	return reports, failed
}

func reportedProgress(req *outfeedv1.ReportConsumerRequest) host.Progress {
	p := host.Progress{Checkpoint: -1, Subscribed: req.GetSubscribed(), Error: req.GetError(), Attempts: int(req.GetAttempts())}
	p.Standby, p.Slowest = req.GetStandby(), shardOf(req.GetSlowestShard())
	if req.Checkpoint != nil {
		p.Checkpoint = req.GetCheckpoint()
	}
	p.Copy.Phase = copyPhases[req.GetCopyPhase()]
	if p.Copy.Phase != "" && req.GetCopyAsOf().IsValid() {
		p.Copy.AsOf = req.GetCopyAsOf().AsTime()
	}
	return p
}

var copyPhases = map[outfeedv1.CopyPhase]status.Phase{
	outfeedv1.CopyPhase_COPY_PHASE_FILLING:     status.Filling,
	outfeedv1.CopyPhase_COPY_PHASE_CATCHING_UP: status.CatchingUp,
	outfeedv1.CopyPhase_COPY_PHASE_CONSISTENT:  status.Consistent,
}
