package dial

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/stats"
)

// silenceLimit is how long calls may go without a single byte in answer before
// giving up on one of them also gives up on the socket.
var silenceLimit = 5 * time.Second

// transport does each address's handshake, and closes sockets that have gone
// silent. Behind a proxy that has lost a connection without saying so, a caller
// that times out would otherwise retry on the same socket until the next
// keepalive ping, minutes later.
type transport struct {
	credentials.TransportCredentials
	byAddress map[string]*tls.Config
	sockets   sync.Map // by socketKey
}

func socketKey(local, remote net.Addr) string { return local.String() + " " + remote.String() }

func (t *transport) Clone() credentials.TransportCredentials { return t }

func (t *transport) ClientHandshake(ctx context.Context, address string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	creds := t.TransportCredentials
	if config, ok := t.byAddress[address]; ok {
		// gRPC takes the server's name from the address, not from the configuration.
		creds, address = credentials.NewTLS(config), config.ServerName
	}
	conn, info, err := creds.ClientHandshake(ctx, address, raw)
	if err != nil {
		return nil, nil, err
	}
	key := socketKey(conn.LocalAddr(), conn.RemoteAddr())
	s := &socket{Conn: conn}
	s.forget = func() { t.sockets.CompareAndDelete(key, s) }
	t.sockets.Store(key, s)
	return s, info, nil
}

type socket struct {
	net.Conn
	forget func()
	// waitingSince is when the first call after the last read began.
	waitingSince atomic.Pointer[time.Time]
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.waitingSince.Store(nil)
	return n, err
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}

// callKey leads from a call's context to the socket that carries it.
type callKey struct{}

func (t *transport) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	return context.WithValue(ctx, callKey{}, new(atomic.Pointer[socket]))
}

func (t *transport) HandleRPC(ctx context.Context, event stats.RPCStats) {
	carrier := ctx.Value(callKey{}).(*atomic.Pointer[socket])
	switch event := event.(type) {
	case *stats.OutHeader:
		if s, ok := t.sockets.Load(socketKey(event.LocalAddr, event.RemoteAddr)); ok {
			carrier.Store(s.(*socket))
			carrier.Load().waitingSince.CompareAndSwap(nil, new(time.Now()))
		}
	case *stats.End:
		if s := carrier.Load(); s != nil && event.Error != nil {
			if since := s.waitingSince.Load(); since != nil && time.Since(*since) >= silenceLimit {
				_ = s.Close()
			}
		}
	}
}

func (t *transport) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (t *transport) HandleConn(context.Context, stats.ConnStats) {}
