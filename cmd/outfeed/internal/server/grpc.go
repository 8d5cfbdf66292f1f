package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/rawgrpc"
)

// grpcListener serves the feed, health and reflection.
type grpcListener struct {
	listener net.Listener
	server   *grpc.Server
	health   *health.Server
}

func grpcOptions(settings config.GRPC, log *slog.Logger) ([]grpc.ServerOption, error) {
	options := []grpc.ServerOption{
		grpc.ConnectionTimeout(10 * time.Second),
		grpc.WriteBufferSize(128 << 10),
		// Pings free the place of a subscriber whose machine has vanished.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if settings.TLS == nil {
		return options, nil
	}
	secured, err := settings.TLS.Config(log)
	if err != nil {
		return nil, fmt.Errorf("grpc.tls: %w", err)
	}
	return append(options, grpc.Creds(credentials.NewTLS(secured))), nil
}

func listenGRPC(settings config.GRPC, options []grpc.ServerOption, f *feed.Feed, a *liveAccess) (*grpcListener, error) {
	// api sends encoded messages only to a rawgrpc.Server. The grpc.Server inside it would be slower.
	raw := rawgrpc.NewServer(options...)
	if err := api.Register(raw, f, append(a.options(), api.WithAliases(settings.ServiceAliases...))...); err != nil {
		return nil, err
	}
	probe := health.NewServer()
	healthpb.RegisterHealthServer(raw.Server, probe)
	if err := registerReflection(raw.Server, settings.ServiceAliases); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", settings.Bind)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --grpc or grpc.bind", err)
	}
	return &grpcListener{listener: listener, server: raw.Server, health: probe}, nil
}

func (l *grpcListener) serve() error { return l.server.Serve(l.listener) }

// stop cuts off a client that has stopped reading, which would hold a graceful stop up for ever.
func (l *grpcListener) stop() {
	if !finishes(stopListenersWithin, l.server.GracefulStop) {
		l.server.Stop()
	}
}

// watchHealth keeps the health service in step with /readyz.
func (l *grpcListener) watchHealth(ctx context.Context, ready *readiness) {
	for pace.Sleep(ctx, 500*time.Millisecond) == nil {
		l.reportHealth(ready.check(ctx))
	}
}

func (l *grpcListener) reportHealth(notReady error) {
	status := healthpb.HealthCheckResponse_SERVING
	if notReady != nil {
		status = healthpb.HealthCheckResponse_NOT_SERVING
	}
	l.health.SetServingStatus("", status)
	for service := range l.server.GetServiceInfo() {
		l.health.SetServingStatus(service, status)
	}
}
