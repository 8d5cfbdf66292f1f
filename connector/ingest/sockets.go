package ingest

import (
	"context"
	"net"
)

// sockets is a listener that can close what it has accepted. gRPC's own Stop would wait for a client
// that has connected and says nothing.
type sockets struct {
	net.Listener
	closing  context.Context
	closeAll context.CancelFunc
}

func newSockets(listener net.Listener) *sockets {
	s := &sockets{Listener: listener}
	s.closing, s.closeAll = context.WithCancel(context.Background())
	return s
}

func (s *sockets) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &socket{conn, context.AfterFunc(s.closing, func() { _ = conn.Close() })}, nil
}

type socket struct {
	net.Conn
	forget func() bool
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}
