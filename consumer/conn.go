package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/internal/rpcerr"
)

// Conn is a connection to one of a producer's replicas, which consumers and generated clients can share.
// Unlike a *grpc.ClientConn, it lets [Run] abandon a TCP connection that has gone silent.
type Conn struct {
	addrs []string
	opts  []grpc.DialOption

	mu      sync.Mutex
	current *grpc.ClientConn
	index   int
	closed  bool
}

// Dial prepares a connection to the first of addrs, and moves to the next whenever one is unavailable
// or misses its heartbeats. Each address and the options go to grpc.NewClient, so opts must hold
// transport credentials. Nothing connects until the first call.
func Dial(addrs []string, opts ...grpc.DialOption) (*Conn, error) {
	if len(addrs) == 0 || slices.Contains(addrs, "") {
		return nil, errors.New("consumer: the producer's address is empty")
	}
	c := &Conn{addrs: slices.Clone(addrs), opts: slices.Clone(opts)}
	// Backwards, so that every address is checked and the first one is kept.
	for _, addr := range slices.Backward(addrs) {
		if c.current != nil {
			_ = c.current.Close()
		}
		var err error
		if c.current, err = grpc.NewClient(addr, opts...); err != nil {
			return nil, fmt.Errorf("consumer: address %q: %w", addr, err)
		}
	}
	return c, nil
}

// Invoke makes a unary call, and repeats it at each other address while the answer is UNAVAILABLE, or a
// proxy's error page.
func (c *Conn) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	return c.try(func(cc *grpc.ClientConn) error { return cc.Invoke(ctx, method, args, reply, opts...) })
}

// NewStream opens a stream at the first address that can be reached.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (stream grpc.ClientStream, err error) {
	err = c.try(func(cc *grpc.ClientConn) error {
		stream, err = cc.NewStream(ctx, desc, method, opts...)
		return err
	})
	return stream, err
}

// Close ends all calls. A consumer that still uses the connection stops with an error.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	c.closed = true
	return c.current.Close()
}

func (c *Conn) try(call func(*grpc.ClientConn) error) (err error) {
	for range c.addrs {
		cc, _ := c.pin()
		err = call(cc)
		// Another caller has left this connection, which cancelled the call.
		if now, _ := c.pin(); now != cc && status.Code(err) == codes.Canceled {
			err = call(now)
			cc = now
		}
		if rpcerr.Of(err) != rpcerr.Unreachable {
			break
		}
		if len(c.addrs) > 1 {
			c.leave(cc)
		}
	}
	return err
}

// pin returns the connection in use, and whether Close has been called.
func (c *Conn) pin() (cc *grpc.ClientConn, closed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current, c.closed
}

// pinned returns the connection for a call beside the subscription, which alone decides when to change replicas.
func pinned(conn grpc.ClientConnInterface) grpc.ClientConnInterface {
	own, ok := conn.(*Conn)
	if !ok {
		return conn
	}
	cc, _ := own.pin()
	return cc
}

// leave closes cc and turns to the next address, unless another caller has already left it.
func (c *Conn) leave(cc *grpc.ClientConn) {
	c.mu.Lock()
	if c.closed || c.current != cc {
		c.mu.Unlock()
		return
	}
	c.index = (c.index + 1) % len(c.addrs)
	next, err := grpc.NewClient(c.addrs[c.index], c.opts...)
	if err == nil { // Dial has accepted the same arguments.
		c.current = next
		defer func() { _ = cc.Close() }()
	}
	c.mu.Unlock()
}
