package server

import (
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/internal/rawgrpc"
)

func (s *server) newGRPCServer() (*grpc.Server, error) {
	options := []grpc.ServerOption{
		grpc.ConnectionTimeout(10 * time.Second),
		grpc.WriteBufferSize(128 << 10),
		// Pings free the place of a subscriber whose machine has vanished.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if files := s.config.GRPC.TLS; files != nil {
		config, err := files.Config(s.log)
		if err != nil {
			return nil, fmt.Errorf("grpc.tls: %w", err)
		}
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	return rawgrpc.NewServer(options...).Server, nil
}

// listenGRPC registers the services, and binds their address.
func (s *server) listenGRPC() (net.Listener, error) {
	aliases := s.config.GRPC.ServiceAliases
	if err := api.Register(rawgrpc.Server{Server: s.grpc}, s.feed, api.WithAliases(aliases...), api.WithAuthorizer(s.authorizer)); err != nil {
		return nil, err
	}
	healthpb.RegisterHealthServer(s.grpc, s.health)
	if err := registerReflection(s.grpc, aliases); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", s.config.GRPC.Bind)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --grpc or grpc.bind", err)
	}
	s.onClose(func() { _ = listener.Close() })
	s.grpcAddr = listener.Addr()
	return listener, nil
}

// watchHealth keeps gRPC's health service in step with /readyz.
func (s *server) watchHealth(ctx context.Context) {
	for {
		select {
		case <-time.After(500 * time.Millisecond):
			s.reportHealth(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (s *server) reportHealth(ctx context.Context) {
	status := healthpb.HealthCheckResponse_SERVING
	if s.ready(ctx) != nil {
		status = healthpb.HealthCheckResponse_NOT_SERVING
	}
	s.health.SetServingStatus("", status)
	for service := range s.grpc.GetServiceInfo() {
		s.health.SetServingStatus(service, status)
	}
}
