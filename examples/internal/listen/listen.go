// Package listen is the plumbing that the example services share.
package listen

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// TCP listens on addr, which must be on loopback unless there is a token.
func TCP(addr, token string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, err
	}
	if err := guard(resolved.IP, token); err != nil {
		return nil, fmt.Errorf("%s: %w", addr, err)
	}
	return net.Listen("tcp", resolved.String())
}

func guard(ip net.IP, token string) error {
	if token == "" && !ip.IsLoopback() {
		return errors.New("it is beyond loopback, so set TOKEN")
	}
	return nil
}

// HTTP serves until ctx ends. If there is a token, every request must bear it.
func HTTP(ctx context.Context, listener net.Listener, token string, routes http.Handler) error {
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 0 {
			http.Error(w, "send Authorization: Bearer TOKEN", http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	})}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
