package cli_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// reloadable is a server whose file a test rewrites.
type reloadable struct {
	served
	t              *testing.T
	database, path string
}

func startReloadable(t *testing.T, database, yaml string) reloadable {
	path := configFile(t, fmt.Sprintf("database: %q\n%s", database, yaml))
	return reloadable{served: startServe(t, "--config", path), t: t, database: database, path: path}
}

func (r reloadable) write(yaml string) {
	r.t.Helper()
	feedkit.Must(r.t, os.WriteFile(r.path, fmt.Appendf(nil, "database: %q\n%s", r.database, yaml), 0o600))
}

// rewrite changes the file, and waits for one more of the log's lines with outcome.
func (r reloadable) rewrite(yaml, outcome string) {
	r.t.Helper()
	before := strings.Count(r.Stderr(), outcome)
	r.write(yaml)
	testkit.Eventually(r.t, outcome, func() bool { return strings.Count(r.Stderr(), outcome) > before })
}

func (r reloadable) subscribe(token string) grpc.ServerStreamingClient[outfeedv1.EventResponse] {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(r.t.Context(), "authorization", "Bearer "+token), testkit.Patience)
	r.t.Cleanup(cancel)
	stream, err := outfeedv1.NewEventServiceClient(feedkit.Dial(r.t, r.grpc)).SubscribeEvents(ctx, &outfeedv1.EventSubscribeRequest{})
	feedkit.Must(r.t, err)
	_, err = stream.Header()
	feedkit.Must(r.t, err)
	return stream
}

func (r reloadable) get(path, token string) (int, string) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, "http://"+r.http+path, nil)
	feedkit.Must(r.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	feedkit.Must(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	feedkit.Must(r.t, err)
	return response.StatusCode, string(body)
}

const (
	reloaded    = "reloaded the configuration"
	notReloaded = "nothing has changed"
)

func TestAReloadEndsOnlyTheStreamsOfChangedTokens(t *testing.T) {
	t.Parallel()
	s := startReloadable(t, dbtest.SQLitePath(t), "")
	anonymous := s.subscribe("")
	s.rewrite(`tokens: [{name: a, token: kept}, {name: b, token: revoked}, {name: c, token: narrowed}]`, reloaded)
	kept, revoked, narrowed := s.subscribe("kept"), s.subscribe("revoked"), s.subscribe("narrowed")
	s.rewrite(`tokens: [{name: a, token: kept}, {name: c, token: narrowed, types: [order]}, {name: d, token: added}]`, reloaded)
	added := s.subscribe("added")
	appendEvents(t, s.database, feed.Event{EntityType: "salary", EntityID: "1", Type: "raised"})

	for _, stream := range []grpc.ServerStreamingClient[outfeedv1.EventResponse]{kept, added} {
		if e, err := stream.Recv(); e.GetEntityType() != "salary" {
			t.Errorf("an allowed stream got %v, %v", e, err)
		}
	}
	for _, stream := range []grpc.ServerStreamingClient[outfeedv1.EventResponse]{anonymous, revoked, narrowed} {
		if e, err := stream.Recv(); status.Code(err) != codes.Unavailable {
			t.Errorf("a stream without access got %v, %v", e, err)
		}
	}
}

func TestAReloadAppliesTrackingSinksAndRetention(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		t.Parallel()
		db := dbtest.Open(t, database)
		dbtest.Exec(t, db, `create table users (id integer primary key)`, `create table copies (id integer primary key)`, `insert into users values (7)`)
		s := startReloadable(t, database, "")
		stream := s.subscribe("")
		appendEvents(t, database, feed.Event{EntityType: "ping", EntityID: "1", Type: "sent"})
		e, err := stream.Recv()
		feedkit.Must(t, err)
		s.rewrite(`track: [{type: user, table: users, columns: [id]}]
retention: [{type: ping, delete_after: 1s}]
sinks: [{id: copy, kind: mirror, from: {types: [user]}, config: {table: copies}}]`, reloaded)

		if next, err := stream.Recv(); next.GetEntityId() != "7" {
			t.Errorf("the open stream got %v, %v", next, err)
		}
		testkit.Eventually(t, "the new mirror", func() bool {
			var rows int64
			return db.Table("copies").Count(&rows).Error == nil && rows == 1
		})
		testkit.Eventually(t, "the new retention", func() bool { return s.status(fmt.Sprint("/v1/events/", e.GetId())) == http.StatusNotFound })
	})
}

func TestARevocationWaitsForNoTableAndNoDatabase(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, `create table users (id integer primary key)`, `insert into users values (7)`)
	proxy, proxied := dbtest.Proxy(t, database)
	s := startReloadable(t, proxied, "tokens: [{name: a, token: first}]")
	replace := func(old, token, entityType string) {
		s.write(fmt.Sprintf("tokens: [{name: a, token: %s}]\ntrack: [{type: %s, table: users, columns: [id]}]", token, entityType))
		testkit.Eventually(t, "the revocation of "+old, func() bool {
			code, _ := s.get("/v1/status", old)
			return code == http.StatusUnauthorized
		})
	}

	migration := db.Begin()
	defer migration.Rollback()
	dbtest.Exec(t, migration, `lock table users`)
	replace("first", "second", "user")
	replace("second", "third", "user")
	_, metrics := s.get("/metrics", "third")
	if !strings.Contains(metrics, "outfeed_config_outdated 1") || strings.Contains(s.Stderr(), "only in part") {
		t.Fatal("the token came into force only after a reload had ended")
	}

	proxy.Refuse(true)
	proxy.Cut()
	replace("third", "fourth", "member")
	s.WaitFor("only in part")
	proxy.Refuse(false)
	feedkit.Must(t, migration.Rollback().Error)
	s.Signal(syscall.SIGHUP)
	s.WaitFor(reloaded)
	testkit.Eventually(t, "the table's first event", func() bool {
		_, event := s.get("/v1/events/1", "fourth")
		return strings.Contains(event, `"member"`)
	})
}

func TestABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	const first, second = "tokens: [{name: a, token: first}]\n", "tokens: [{name: a, token: second}]\n"
	s := startReloadable(t, dbtest.SQLitePath(t), first)
	for yaml, cause := range map[string]string{
		second + "tokenz: []": "unknown key",
		second + "track: [{type: user, table: userz, columns: [id]}]": "userz",
		second + "schema: other": "schema: needs a restart",
		"name: open":             "removing the last one",
	} {
		s.rewrite(yaml, notReloaded)
		s.WaitFor(cause)
		if code, metrics := s.get("/metrics", "first"); code != http.StatusOK || !strings.Contains(metrics, "outfeed_config_outdated 1") {
			t.Errorf("after %q the old token got %d, or the metric is not 1", yaml, code)
		}
		if code, _ := s.get("/metrics", "second"); code != http.StatusUnauthorized {
			t.Errorf("after %q the new token got %d", yaml, code)
		}
	}
	s.rewrite(second+"limits: {subscribers: 5}", reloaded)
	s.WaitFor(`only after a restart" keys=limits`)
	s.rewrite(second, reloaded)
	if _, metrics := s.get("/metrics", "second"); !strings.Contains(metrics, "outfeed_config_outdated 0") {
		t.Error("the mended file is not in force")
	}
}

func TestAHangupReadsTheSecretsAgain(t *testing.T) {
	t.Parallel()
	secret := testkit.WriteFile(t, "token", "first")
	s := startReloadable(t, dbtest.SQLitePath(t), fmt.Sprintf(`tokens: [{name: a, token: "${file:%s}"}]`, secret))
	feedkit.Must(t, os.WriteFile(secret, []byte("second"), 0o600))
	s.Signal(syscall.SIGHUP)
	s.WaitFor(reloaded)
	old, _ := s.get("/metrics", "first")
	renewed, _ := s.get("/metrics", "second")
	if old != http.StatusUnauthorized || renewed != http.StatusOK {
		t.Errorf("the old token got %d, and the new one %d", old, renewed)
	}
}
