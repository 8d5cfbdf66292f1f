package cli_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestTheDocumentedGRPCSource(t *testing.T) {
	const token = "the-ingest-secret"
	t.Setenv("INGEST_TOKEN", token)
	addr := testkit.FreeAddr(t)
	example := strings.ReplaceAll(sourceExample(t, "sources.md", "kind: grpc"), "127.0.0.1:50051", addr)
	s := startServe(t, "--log-level", "debug", "--config", configFile(t, example))

	line := testkit.WriteFile(t, "order.jsonl", `{"id": 42, "total": 12}`)
	runOutfeed(t, "publish", "--addr", addr, "--token", token+"-not", line).expect(t, 1, "Unauthenticated", "--token")
	runOutfeed(t, "publish", "--addr", addr, "--token", token, "--stream", "order", "--attr-from", "entity_id=id", line).expect(t, 0, "published 1, refused 0")
	runOutfeed(t, "get", "--addr", s.grpc, "1").expect(t, 0, `"total": 12`)
	grpcurl(t, "-plaintext", "-H", "authorization: Bearer "+token, "-d", "{} {}", addr, "thadam.ingest.v1.Ingest/PublishStream").expect(t, 0, `"accepted": "2"`)
	if code := s.Stop(); code != 0 || strings.Contains(s.Stderr(), token) {
		t.Fatalf("exit code %d, with the log\n%s", code, s.Stderr())
	}
}

func TestAGRPCSourceWithTLSSpeaksOnlyTLS(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	cert, key := ca.Issue()
	s, line := startIngest(t, dbtest.SQLitePath(t), fmt.Sprintf("tls: {cert: %q, key: %q},", cert, key)), testkit.WriteFile(t, "a.jsonl", "{}")
	runOutfeed(t, "publish", "--addr", s.addr, line).expect(t, 1, "published 0", "TLS")
	runOutfeed(t, "publish", "--addr", s.addr, "--ca", ca.File, line).expect(t, 0, "published 1")
}

func TestTheRulesOfAGRPCSourcesKeys(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]struct {
		code int
		text string
	}{
		``:                                     {0, "is valid"},
		`bind: "0.0.0.0:1"`:                    {1, "set bearer_token"},
		`bind: ":1"`:                           {1, "set bearer_token"},
		`bind: "0.0.0.0:1", bearer_token: abc`: {0, "warning: sources[0].config.bind"},
		`bind: nowhere`:                        {1, "want HOST:PORT"},
		`bearer_token: ""`:                     {1, "bearer_token: is empty"},
		`bearer_token: "a b"`:                  {1, "bearer_token: may hold only"},
		`tls: {cert: a}`:                       {1, "tls.key: is required"},
		`max_message_bytes: 0`:                 {1, "from 1 to 2097152"},
		`max_message_bytes: 2097153`:           {1, "the largest payload that the feed stores"},
		`queue_capacity: 15`:                   {1, "at least 16"},
	} {
		runOutfeed(t, "validate", "--config", configFile(t, `sources: [{id: in, kind: grpc, config: {`+keys+`}}]`)).expect(t, want.code, want.text)
	}
}

func TestAcknowledgedMessagesSurviveSIGKILLAndStreamsLeavePrefixes(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, database string) {
		var acknowledged sync.Map // how many, by stream
		var s ingestServer
		for round := range 3 {
			s = startIngest(t, database, "")
			client := ingestv1.NewIngestClient(feedkit.Dial(t, s.addr))
			var callers sync.WaitGroup
			var busy atomic.Int32
			for caller := range 12 {
				name := fmt.Sprintf("r%d-c%d", round, caller)
				message := func(n int) *ingestv1.PublishRequest {
					return &ingestv1.PublishRequest{Stream: name, Payload: fmt.Append(nil, n)}
				}
				// A third call Publish, a third send streams of 100, and a third streams of 1,000.
				size := []int{1, 100, 1000}[caller%3]
				callers.Go(func() {
					for sent := 0; ; sent += size {
						var err error
						if size == 1 {
							_, err = client.Publish(t.Context(), message(sent))
						} else {
							var stream ingestv1.Ingest_PublishStreamClient
							if stream, err = client.PublishStream(t.Context()); err == nil {
								for i := 0; i < size && err == nil; i++ {
									err = stream.Send(message(sent + i))
								}
								_, err = stream.CloseAndRecv()
							}
						}
						if err != nil {
							return
						}
						if _, again := acknowledged.Swap(name, sent+size); !again && size < 1000 {
							busy.Add(1)
						}
					}
				})
			}
			testkit.Eventually(t, "the callers to get answers", func() bool { return busy.Load() == 8 })
			s.Kill()
			callers.Wait()
		}
		stored := map[string]int{}
		for _, e := range s.events() {
			if want := fmt.Sprint(stored[e.EntityType]); string(e.Payload) != want {
				t.Fatalf("stream %s has message %s in place of %s", e.EntityType, e.Payload, want)
			}
			stored[e.EntityType]++
		}
		for name, n := range acknowledged.Range {
			if stored[name.(string)] < n.(int) {
				t.Errorf("stream %s: %d messages were acknowledged, and %d stored", name, n, stored[name.(string)])
			}
		}
	})
}

func TestMigrateIncludesTheTablesOfSources(t *testing.T) {
	t.Parallel()
	runOutfeed(t, "migrate", "--print", "--config", configFile(t, `sources: [{id: in, kind: grpc}]`)).expect(t, 0, "outfeed_events", "outfeed_source_keys")
}
