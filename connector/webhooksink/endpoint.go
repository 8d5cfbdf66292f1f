package webhooksink

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
)

const (
	// maxReplyBytes bounds a reply's headers, and the part of its body that is read to keep the connection.
	maxReplyBytes = 64 << 10
	// maxRetryAfter keeps one wrong header from stopping a sink for good.
	maxRetryAfter = time.Hour
)

// endpoint posts messages. Its errors name only the host: a path or a query may be a secret, and a reply
// may repeat either.
type endpoint struct {
	url *url.URL
	// transport is used without a client, which would follow redirects and quote URLs.
	transport *http.Transport
	header    http.Header
	keys      keys
	timeout   time.Duration

	mu sync.Mutex
	// notBefore is when the last Retry-After ends. It holds for every partition.
	notBefore time.Time
}

func newEndpoint(c Config) (*endpoint, error) {
	u, err := c.parseURL()
	if err != nil {
		return nil, err
	}
	keys, err := parseSecrets(c.Secrets)
	if err != nil {
		return nil, err
	}
	secure, err := c.Config(u.Hostname(), c.Logger)
	if err != nil {
		return nil, err
	}
	// A nil Idempotency-Key is not sent. It lets the transport try again if an idle connection was closed.
	header := http.Header{"User-Agent": {"outfeed"}, "Content-Type": {c.contentType()}, "Idempotency-Key": nil}
	if u.User != nil {
		password, _ := u.User.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		u.User = nil
	}
	for name, value := range c.Headers {
		header.Set(name, value)
	}
	transport := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        secure,
		TLSHandshakeTimeout:    c.Timeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
		DisableCompression:     true,
		MaxIdleConnsPerHost:    c.Partitions,
		IdleConnTimeout:        30 * time.Second,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: maxReplyBytes,
	}
	return &endpoint{url: u, transport: transport, header: header, keys: keys, timeout: c.Timeout}, nil
}

// rejection is an answer that finds fault with the request's body.
type rejection struct{ error }

// post returns nil once the endpoint has taken m, a rejection, or else an outage.
func (e *endpoint) post(ctx context.Context, m message) error {
	if err := e.awaitTurn(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, e.timeout, fmt.Errorf("no answer within %s", e.timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(m.body))
	if err != nil {
		return e.unreached(err)
	}
	request.Header = e.header.Clone()
	e.keys.sign(request.Header, m, time.Now())
	if len(m.body) > maxBatchBytes {
		// A server that hangs up on a large body would look like an outage. This lets it refuse first.
		request.Header.Set("Expect", "100-continue")
	}
	reply, err := e.transport.RoundTrip(request)
	if err != nil {
		e.transport.CloseIdleConnections() // They may be as dead as this one.
		return e.unreached(err)
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes) // The status is the whole answer.
	return e.judge(reply)
}

// quoted matches how net/http cites a URL or a malformed reply.
var quoted = regexp.MustCompile(`"(\\.|[^"\\])*"`)

func (e *endpoint) unreached(err error) error {
	return fmt.Errorf("posting to %s: %s", e.url.Host, quoted.ReplaceAllString(err.Error(), "…"))
}

func (e *endpoint) judge(reply *http.Response) error {
	code := reply.StatusCode
	if code/100 == 2 {
		return nil
	}
	answer := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", e.url.Host, code, http.StatusText(code)))
	switch {
	case code/100 == 3:
		return errors.New(answer + "; redirects are not followed, so set url to where it leads")
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusProxyAuthRequired:
		answer += "; check the secret and the credentials"
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
	case code/100 == 4:
		return rejection{errors.New(answer)}
	}
	pause := retryAfter(reply.Header)
	if pause <= 0 {
		return errors.New(answer)
	}
	e.holdOff(pause)
	return fmt.Errorf("%s; waiting %s, as it asks", answer, pause.Round(time.Second))
}

// retryAfter reads a number of seconds, or a date on the endpoint's own clock.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	seconds, err := strconv.ParseUint(value, 10, 64)
	if err == nil {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(until.Sub(now), maxRetryAfter)
}

func (e *endpoint) holdOff(pause time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	until := time.Now().Add(pause)
	if until.After(e.notBefore) {
		e.notBefore = until
	}
}

func (e *endpoint) awaitTurn(ctx context.Context) error {
	for {
		e.mu.Lock()
		pause := time.Until(e.notBefore)
		e.mu.Unlock()
		if pause <= 0 {
			return nil
		}
		if err := pace.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
