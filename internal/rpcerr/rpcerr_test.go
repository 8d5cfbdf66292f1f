package rpcerr_test

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/internal/rpcerr"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestAServersAnswers(t *testing.T) {
	for err, want := range map[error]rpcerr.Class{
		status.Error(codes.Unknown, "Exception was thrown by handler."):                   rpcerr.Failed,
		status.Error(codes.ResourceExhausted, "grpc: received message larger than max"):   rpcerr.Failed,
		status.Error(codes.InvalidArgument, `no room is named "RST_STREAM"`):              rpcerr.Rejected,
		status.Error(codes.ResourceExhausted, "slow down"):                                rpcerr.Interrupted,
		status.Error(codes.DeadlineExceeded, ""):                                          rpcerr.Interrupted,
		status.Error(codes.Internal, "server closed the stream without sending trailers"): rpcerr.Unreachable,
		fmt.Errorf("calling: %w", status.Error(codes.Unavailable, "")):                    rpcerr.Unreachable,
		status.Error(codes.Unauthenticated, ""):                                           rpcerr.Denied,
		status.Error(codes.Unimplemented, "unknown service"):                              rpcerr.Missing,
		errors.New("not a status"):                                                        rpcerr.None,
		nil:                                                                               rpcerr.None,
	} {
		if got := rpcerr.Of(err); got != want {
			t.Errorf("%v: got class %d, want %d", err, got, want)
		}
	}
}

func TestAProxysAnswersAreOutages(t *testing.T) {
	gateway := testkit.NewGateway(t, testkit.FreeAddr(t))
	conn, err := grpc.NewClient(gateway.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for name, answer := range testkit.GatewayFaults {
		gateway.Fail(1, answer)
		_, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{})
		if rpcerr.Of(err) != rpcerr.Unreachable || status.Code(err) == codes.Unavailable {
			t.Errorf("%s: %v has class %d", name, err, rpcerr.Of(err))
		}
	}
}
