package cli_test

import (
	"net/http"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestLoopbackRefusesOtherNames(t *testing.T) {
	t.Parallel()
	get := func(s served, host, path string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.http+path, nil)
		feedkit.Must(t, err)
		request.Host, request.Close = host, true
		response, err := http.DefaultClient.Do(request)
		feedkit.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	s := startServe(t, "--db", dbtest.SQLitePath(t))
	for host, want := range map[string]int{
		s.http: 200, "localhost": 200, "LocalHost.:80": 200, "[::1]:7071": 200, "[::1]": 200, "feed.localhost": 200,
		"pages.example:7071": 403, "localhost.example": 403, "127.0.0.1.example": 403, "notlocalhost": 403,
	} {
		if got := get(s, host, "/v1/events"); got != want {
			t.Errorf("Host %s: status %d, want %d", host, got, want)
		}
	}
	if got := get(s, "pages.example", "/healthz"); got != 200 {
		t.Errorf("a probe got status %d", got)
	}
	if got := get(startServe(t, "--db", dbtest.SQLitePath(t), "--allow-unauthenticated"), "proxy.example", "/v1/events"); got != 200 {
		t.Errorf("with the opt-out: status %d", got)
	}
}
