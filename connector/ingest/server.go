// Package ingest serves thadam.ingest.v1.Ingest, through which producers that do not share the feed's
// database publish to it. A call is answered OK once its messages are durably committed, and
// concurrent calls share commits.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/outfeed/outfeed/connector/internal/sourcedb"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/bearer"
	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
)

// limits are the contract's. They are values only so that tests need not wait for them.
type limits struct {
	connections                                int
	preface, ping, pingTimeout, idle, nextSend time.Duration
}

var contractLimits = limits{
	connections: 1024,
	preface:     10 * time.Second,
	ping:        20 * time.Second,
	pingTimeout: 10 * time.Second,
	idle:        time.Minute,
	nextSend:    30 * time.Second,
}

const (
	streamsPerConnection = 256
	// decoderSlack is room for a message's other fields.
	decoderSlack = 1 << 20
	// goodbye is how long clients get to read their last answers.
	goodbye = 2 * time.Second
)

// Server is the ingest service of one source.
type Server struct {
	config Config
	limits limits
	feed   *feed.Feed
	db     sourcedb.DB
	queue  *queue
	served atomic.Bool
}

// New checks config and migrates the sources' tables in the feed's database. It starts nothing.
func New(ctx context.Context, f *feed.Feed, config Config) (*Server, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	db, err := sourcedb.Open(ctx, f)
	if err != nil {
		return nil, fmt.Errorf("opening source %s: %w", config.ID, err)
	}
	return &Server{config: config, limits: contractLimits, feed: f, db: db, queue: newQueue(config.QueueCapacity)}, nil
}

// Serve answers calls on listener, which it closes, until ctx ends. Messages that are still queued
// then fail with UNAVAILABLE, a commit under way is answered when it resolves, and Serve returns nil.
// A second call returns an error.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer func() { _ = listener.Close() }()
	if s.served.Swap(true) {
		return errors.New("this ingest server has served before; make another")
	}
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() && s.config.BearerToken == "" {
		return fmt.Errorf("%s is beyond loopback, which needs a bearer token", addr)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	service := &service{config: s.config, nextSend: s.limits.nextSend, queue: s.queue}
	server := grpc.NewServer(s.options()...)
	ingestv1.RegisterIngestServer(server, service)
	reflection.Register(server)
	sockets := newSockets(netutil.LimitListener(listener, s.limits.connections))

	var background sync.WaitGroup
	var err error
	background.Go(func() {
		defer cancel()
		err = server.Serve(sockets)
	})
	background.Go(func() { s.db.Forget(ctx, s.config.Logger) })
	background.Go(func() {
		<-ctx.Done()
		s.queue.close()
		server.GracefulStop()
	})
	s.commitAll(context.WithoutCancel(ctx), s.queue)
	force := time.AfterFunc(goodbye, sockets.closeAll)
	background.Wait()
	force.Stop()
	service.receivers.Wait()
	if errors.Is(err, grpc.ErrServerStopped) { // ctx ended before it began
		return nil
	}
	return err
}

func (s *Server) options() []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(s.config.MaxMessageBytes + decoderSlack),
		grpc.MaxConcurrentStreams(streamsPerConnection),
		grpc.ConnectionTimeout(s.limits.preface),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: s.limits.ping, Timeout: s.limits.pingTimeout, MaxConnectionIdle: s.limits.idle}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	}
	if s.config.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.config.TLS)))
	}
	if s.config.BearerToken != "" {
		options = append(options, grpc.InTapHandle(requireToken(s.config.BearerToken)))
	}
	return options
}

// requireToken refuses a call by its headers, before any of its messages is buffered.
func requireToken(token string) tap.ServerInHandle {
	var secrets bearer.Secrets
	secrets.Add(token)
	return func(ctx context.Context, info *tap.Info) (context.Context, error) {
		values := info.Header.Get("authorization")
		if len(values) == 0 {
			return ctx, status.Error(codes.Unauthenticated, `send the token as "authorization: Bearer TOKEN"`)
		}
		if secrets.Index(bearer.Token(values[0])) < 0 {
			return ctx, status.Error(codes.Unauthenticated, "the bearer token is wrong")
		}
		return ctx, nil
	}
}
