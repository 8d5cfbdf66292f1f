package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const secretCount = "1373"

const guardedConfig = `
database: %q
grpc: { bind: "127.0.0.1:0", service_aliases: [EventService] }
http: { bind: "127.0.0.1:0" }
track:
  - { type: salary, table: salaries, columns: [id, pay], tenant: org }
tokens:
  - { name: root, token: s3cret-admin, admin: true }
  - { name: reader, token: s3cret-reader }
  - { name: memos, token: s3cret-type, types: [memo] }
  - { name: globex, token: s3cret-tenant, tenants: [globex] }
  - { name: memos-admin, token: s3cret-type-admin, types: [memo], admin: true }
  - { name: globex-admin, token: s3cret-tenant-admin, tenants: [globex], admin: true }
`

// startGuarded runs the server's code on a feed with secrets. Tenant acme has the first event, the only
// one of type bonus, and then secretCount rows of the tracked type salary; their ids and states say
// "hidden". Tenant globex has the last two events, a salary and a memo, whose entity is "last".
func startGuarded(t *testing.T, log io.Writer) *Server {
	database := dbtest.PostgresURL(t)
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, `create table salaries (id text primary key, org text, pay text)`,
		`insert into salaries select 'hidden-' || n, 'acme', 'hidden-pay' from generate_series(1, `+secretCount+`) n`)
	bonus := feed.Event{EntityType: "bonus", EntityID: "hidden-bonus", Type: "paid", TenantID: "acme", Payload: []byte(`"hidden"`)}
	feedkit.Must(t, feedkit.Open(t, db, feed.Config{}).Append(db, bonus))
	s := serve(t, log, fmt.Sprintf(guardedConfig, database))
	testkit.Eventually(t, "the backfill", func() bool {
		d, err := s.feed.Describe(t.Context())
		return err == nil && d.Tracked["salary"].Backfill.Status == feed.BackfillFinished
	})
	feedkit.Must(t, s.feed.Append(db,
		feed.Event{EntityType: "salary", EntityID: "last", Type: "reviewed", TenantID: "globex"},
		feed.Event{EntityType: "memo", EntityID: "last", Type: "sent", TenantID: "globex"}))
	return s
}

func TestAccess(t *testing.T) {
	t.Parallel()
	var log testkit.Buffer
	s := startGuarded(t, &log)
	conn := feedkit.Dial(t, s.GRPCAddr())

	for _, endpoint := range endpoints(t, s) {
		if !slices.ContainsFunc(accessRules, func(r accessRule) bool { return r.endpoint == endpoint }) {
			t.Errorf("%s is served, but is not in accessRules", endpoint)
		}
	}

	ofTenant := []string{"acme", "hidden", "bonus", secretCount}
	ofType := append([]string{"salary", "salaries"}, ofTenant...)
	for _, rule := range accessRules {
		for _, caller := range []struct {
			token   string
			want    int
			secrets []string
		}{
			{"", 401, ofType},
			{"s3cret-wrong", 401, ofType},
			{"s3cret-type", rule.otherType, ofType},
			{"s3cret-tenant", rule.otherTenant, ofTenant},
			{"s3cret-type-admin", rule.otherType, ofType},
			{"s3cret-tenant-admin", rule.otherTenant, ofTenant},
			{"s3cret-reader", rule.admin, nil},
			{"s3cret-admin", rule.admin, nil},
		} {
			want := cmp.Or(caller.want, 200)
			if rule.open {
				want = cmp.Or(rule.admin, 200)
			} else if rule.change && want != 401 && !strings.HasSuffix(caller.token, "admin") {
				want = 403
			}
			ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
			var got int
			var answer string
			if strings.HasPrefix(rule.endpoint, "/") {
				got, answer = callRPC(ctx, t, conn, rule, caller.token)
			} else {
				got, answer = callRoute(ctx, t, s, rule, caller.token)
			}
			cancel()
			name := fmt.Sprintf("%s %s with token %q", rule.endpoint, rule.request, caller.token)
			if got != want {
				t.Errorf("%s: status %d, want %d: %.300s", name, got, want, answer)
			}
			for _, secret := range append(caller.secrets, "s3cret") {
				// A refusal may quote the request.
				quoted := got >= 400 && strings.Contains(rule.request+rule.body, secret)
				if strings.Contains(answer, secret) && !quoted && regexp.MustCompile(`\b`+secret+`\b`).MatchString(answer) {
					t.Errorf("%s: the answer gives away %q: %.2000s", name, secret, answer)
				}
			}
			if caller.token == "s3cret-admin" && !strings.Contains(answer, rule.shows) {
				t.Errorf("%s: the answer lacks %q: %.300s", name, rule.shows, answer)
			}
		}
	}
	if strings.Contains(log.String(), "s3cret") {
		t.Errorf("a token is in the log:\n%s", log.String())
	}
}

// endpoints lists every RPC and route of a running server.
func endpoints(t *testing.T, s *Server) (all []string) {
	for service, info := range s.grpc.server.GetServiceInfo() {
		for _, method := range info.Methods {
			all = append(all, "/"+service+"/"+method.Name)
		}
	}
	for _, router := range []chi.Routes{s.http.probes, s.http.routes.Load()} {
		feedkit.Must(t, chi.Walk(router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
			all = append(all, method+" "+path)
			return nil
		}))
	}
	if !slices.Contains(all, "GET /v1/events") {
		t.Fatalf("the walk has missed the mounted routes: %q", all)
	}
	return all
}

func callRoute(ctx context.Context, t *testing.T, s *Server, rule accessRule, token string) (int, string) {
	method, path, _ := strings.Cut(rule.endpoint, " ")
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.HTTPAddr()+cmp.Or(rule.request, path), strings.NewReader(rule.body))
	feedkit.Must(t, err)
	request.Close = true
	for pair := range slices.Chunk(rule.headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	feedkit.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	feedkit.Must(t, err)
	response.Header.Del("Content-Length") // could be secretCount by chance
	return response.StatusCode, fmt.Sprintln(string(body), response.Header)
}

// callRPC reads a stream to its end, to the last event or to a cut; an open one, only to its first message.
func callRPC(ctx context.Context, t *testing.T, conn *grpc.ClientConn, rule accessRule, token string) (int, string) {
	name := strings.ReplaceAll(strings.Replace(rule.endpoint, "/EventService", "/outfeed.v1.EventService", 1)[1:], "/", ".")
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	feedkit.Must(t, err)
	method := found.(protoreflect.MethodDescriptor)
	request := dynamicpb.NewMessage(method.Input())
	feedkit.Must(t, protojson.Unmarshal([]byte(rule.request), request))
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, rule.endpoint)
	feedkit.Must(t, err)
	_, _ = stream.SendMsg(request), stream.CloseSend() // their errors come from RecvMsg
	header, _ := stream.Header()
	var answer strings.Builder
	fmt.Fprintln(&answer, header)
	for {
		response := dynamicpb.NewMessage(method.Output())
		if err := stream.RecvMsg(response); errors.Is(err, io.EOF) {
			return 200, answer.String()
		} else if err != nil {
			statuses := map[codes.Code]int{codes.InvalidArgument: 400, codes.Unauthenticated: 401, codes.PermissionDenied: 403, codes.NotFound: 404}
			return cmp.Or(statuses[status.Code(err)], 500), fmt.Sprintln(answer.String(), err, stream.Trailer())
		}
		// Unlike JSON, the text format shows bytes as they are.
		text := response.String()
		if answer.WriteString(text); rule.open || strings.Contains(text, `"last"`) || strings.Contains(text, "cut:") {
			return 200, answer.String()
		}
	}
}
