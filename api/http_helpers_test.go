package api_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// httpClient talks to a handler on loopback.
type httpClient struct {
	t      *testing.T
	server *httptest.Server
}

func serveHTTP(t *testing.T, handler http.Handler) httpClient {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return httpClient{t, server}
}

// open sends a request. headers are names and values in turn.
func (c httpClient) open(method, path string, headers ...string) *http.Response {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), testkit.Patience)
	c.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, c.server.URL+path, nil)
	feedkit.Must(c.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.server.Client().Do(request)
	feedkit.Must(c.t, err)
	c.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

type httpAnswer struct {
	*http.Response
	body string
}

func (c httpClient) do(method, path string, headers ...string) httpAnswer {
	c.t.Helper()
	response := c.open(method, path, headers...)
	body, err := io.ReadAll(response.Body)
	feedkit.Must(c.t, err)
	return httpAnswer{response, string(body)}
}

func (c httpClient) get(path string, headers ...string) httpAnswer {
	c.t.Helper()
	return c.do(http.MethodGet, path, headers...)
}

func (a httpAnswer) problem(t *testing.T, status int, reason string) (p problem.Details) {
	t.Helper()
	err := json.Unmarshal([]byte(a.body), &p)
	if kind := a.Header.Get("Content-Type"); err != nil || kind != "application/problem+json" || a.StatusCode != status || p.Status != status || p.Reason != reason {
		t.Errorf("%.100s: got %d %s %.300s, want %d %s", a.Request.URL.RequestURI(), a.StatusCode, kind, a.body, status, reason)
	}
	return p
}

type httpEvent struct {
	ID             int64
	EntityID       string `json:"entity_id"`
	Payload, State json.RawMessage
	Base64         []byte `json:"payload_base64"`
	StateStatus    string `json:"state_status"`
	Metadata       map[string]string
	Cursor         string
}

type httpPage struct {
	Events []httpEvent
	Next   string
	More   bool
	Head   int64
}

func (c httpClient) page(query string) (p httpPage) {
	c.t.Helper()
	a := c.get("/v1/events?" + query)
	if err := json.Unmarshal([]byte(a.body), &p); err != nil || a.StatusCode != http.StatusOK || p.Events == nil {
		c.t.Fatalf("%s: %d %.300s", query, a.StatusCode, a.body)
	}
	return p
}

func (p httpPage) ids() (ids []int64) {
	for _, e := range p.Events {
		ids = append(ids, e.ID)
	}
	return ids
}

// sseFrame holds the fields up to an empty line. A comment has the name "".
type sseFrame map[string]string

type sseStream struct {
	t     *testing.T
	lines *bufio.Reader
}

func (c httpClient) stream(query string, headers ...string) sseStream {
	c.t.Helper()
	response := c.open(http.MethodGet, "/v1/events?"+query, append(headers, "Accept", "text/event-stream")...)
	if kind := response.Header.Get("Content-Type"); response.StatusCode != http.StatusOK || kind != "text/event-stream" {
		c.t.Fatalf("%s: %d %s", query, response.StatusCode, kind)
	}
	return sseStream{c.t, bufio.NewReader(response.Body)}
}

// frame returns nil at the end of the stream.
func (s sseStream) frame() sseFrame {
	s.t.Helper()
	frame := sseFrame{}
	for {
		line, err := s.lines.ReadString('\n')
		if err == io.EOF && line == "" {
			return nil
		}
		feedkit.Must(s.t, err)
		if line == "\n" {
			return frame
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		if _, twice := frame[name]; twice || strings.Contains(line, "\r") {
			s.t.Fatalf("a stray line: %q", line)
		}
		frame[name] = value
	}
}

// message skips the frames that have no data.
func (s sseStream) message() sseFrame {
	s.t.Helper()
	for {
		if frame := s.frame(); frame == nil || frame["data"] != "" {
			return frame
		}
	}
}

func (s sseStream) event() (e httpEvent) {
	s.t.Helper()
	frame := s.message()
	if err := json.Unmarshal([]byte(frame["data"]), &e); err != nil || len(frame) != 2 || frame["id"] == "" {
		s.t.Fatalf("not an event with a cursor: %q", frame)
	}
	return e
}
