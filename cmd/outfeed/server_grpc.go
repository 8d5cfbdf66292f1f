package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/internal/dial"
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

// listenGRPC registers the services, on the public server and on the one that
// only this process can reach, and binds the public address.
func (s *server) listenGRPC() (net.Listener, error) {
	aliases := s.config.GRPC.ServiceAliases
	if err := api.Register(rawgrpc.Server{Server: s.grpc}, s.feed, api.WithAliases(aliases...), api.WithAuthorizer(s.authorizer)); err != nil {
		return nil, err
	}
	healthpb.RegisterHealthServer(s.grpc, s.health)
	if err := registerReflection(s.grpc, aliases); err != nil {
		return nil, err
	}
	s.local, s.localPipe = rawgrpc.NewServer().Server, bufconn.Listen(1<<20)
	if err := api.Register(rawgrpc.Server{Server: s.local}, s.feed); err != nil {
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

// dialSelf connects to this feed in memory, with no token and no TLS. Calls
// wait until the server is ready.
func (s *server) dialSelf() (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///local",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.localPipe.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(dial.MaxMessageBytes)))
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
