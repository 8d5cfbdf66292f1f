package testkit

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy forwards TCP connections on loopback, and breaks them on request.
type Proxy struct {
	// Addr is the host:port to connect to.
	Addr string

	wg       sync.WaitGroup
	mu       sync.Mutex
	target   string
	refusing bool
	accepted int
	links    map[*link]struct{}
}

type link struct {
	client, server *net.TCPConn
	silent         atomic.Bool
}

// NewProxy forwards to target, a host:port, until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String(), target: target, links: map[*link]struct{}{}}
	p.wg.Go(func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			p.connect(client)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse(true)
		p.Cut()
		p.wg.Wait()
	})
	return p
}

// Cut resets every open connection. New ones work.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		reset(l.client)
		reset(l.server)
	}
	clear(p.links)
}

// Blackhole makes every open connection swallow its data for good, and tells
// neither end when the other closes. New ones work.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.silent.Store(true)
	}
}

// BlackholeFrom is Blackhole for the one connection that the target sees coming from a port.
func (p *Proxy) BlackholeFrom(port int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		if l.server.LocalAddr().(*net.TCPAddr).Port == port {
			l.silent.Store(true)
		}
	}
}

// Refuse sets whether new connections are reset at once.
func (p *Proxy) Refuse(refuse bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = refuse
}

// Retarget sends new connections to another host:port.
func (p *Proxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Accepted returns how many connections have been forwarded so far.
func (p *Proxy) Accepted() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted
}

func (p *Proxy) connect(client *net.TCPConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing {
		reset(client)
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		reset(client)
		return
	}
	l := &link{client: client, server: server.(*net.TCPConn)}
	p.links[l] = struct{}{}
	p.accepted++
	p.wg.Go(func() { l.forward(l.client, l.server) })
	p.wg.Go(func() { l.forward(l.server, l.client) })
}

func (l *link) forward(from, to *net.TCPConn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if l.silent.Load() {
			if err != nil {
				return
			}
			continue
		}
		if _, writeErr := to.Write(buf[:n]); err != nil || writeErr != nil {
			_ = from.Close()
			_ = to.Close()
			return
		}
	}
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
