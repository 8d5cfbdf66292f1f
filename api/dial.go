package api

import (
	"context"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/rawgrpc"
)

// Conn is a gRPC connection to a feed in the same process.
type Conn struct {
	*grpc.ClientConn
	server  *grpc.Server
	serving sync.WaitGroup
}

// Dial connects to f in memory, with no listener and no token, for sinks and consumers that run beside
// it. Any number of them can share the connection. The caller closes it.
func Dial(f *feed.Feed) (*Conn, error) {
	server := rawgrpc.NewServer(grpc.WaitForHandlers(true))
	if err := Register(server, f); err != nil {
		return nil, err
	}
	pipe := bufconn.Listen(1 << 20)
	client, err := grpc.NewClient("passthrough:///local",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(dial.MaxMessageBytes)))
	if err != nil {
		return nil, err
	}
	c := &Conn{ClientConn: client, server: server.Server}
	c.serving.Go(func() { _ = server.Serve(pipe) }) // A pipe fails only by being closed.
	return c, nil
}

// Close ends all calls, and waits for them.
func (c *Conn) Close() error {
	err := c.ClientConn.Close()
	c.server.Stop()
	c.serving.Wait()
	return err
}
