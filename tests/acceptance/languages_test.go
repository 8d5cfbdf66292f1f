package acceptance

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// example is a consumer under examples/.
type example struct {
	// command is followed by the address, the checkpoint's file and a type.
	command []string
	// printed returns "ID EVENT_TYPE ENTITY_ID NAME" for each line, with "gone" for a name if the entity is.
	printed func(stdout string) []string
	// expired is the consumer's word for an expired position.
	expired string
	// checkpoint returns what the consumer would store at an id.
	checkpoint func(addr string, id int64) string
	// reached tells whether a stored checkpoint stands at an id.
	reached func(addr, checkpoint string, id int64) bool
}

func TestTheNodeConsumer(t *testing.T) {
	t.Parallel()
	testExample(t, example{
		command: []string{testkit.Program(t, "node"), filepath.Join(nodeExample(t), "main.js")},
		expired: "POSITION_EXPIRED",
		printed: func(stdout string) (events []string) {
			for _, e := range jsonLines[struct{ ID, EventType, EntityID, State string }](t, stdout) {
				state := struct{ Name string }{"gone"}
				if e.State != "STATE_STATUS_ENTITY_GONE" {
					must(t, json.Unmarshal([]byte(e.State), &state))
				}
				events = append(events, fmt.Sprintln(e.ID, e.EventType, e.EntityID, state.Name))
			}
			return events
		},
		checkpoint: func(addr string, id int64) string {
			first, err := firstResponse(t, addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_AfterId{AfterId: id}})
			must(t, err)
			return first.Cursor
		},
		reached: func(addr, cursor string, id int64) bool {
			request := &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_Cursor{Cursor: cursor}, UntilHead: true}
			first, err := firstResponse(t, addr, request)
			must(t, err)
			return first.Position == id
		},
	})
}

// testExample takes a consumer through the server's death, its own, a proxy's answers, large ids, and a position that has expired.
func testExample(t *testing.T, x example) {
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	dbtest.Exec(t, db, "create table users (id int primary key, name text)")
	s := serve(t, "--db", url, "--track", "users:backfill=false",
		"--config", testkit.WriteFile(t, "outfeed.yaml", "tokens: [{ name: example, token: sesame }]"))

	checkpoint := filepath.Join(t.TempDir(), "checkpoint")
	addr := s.addr
	start := func() *testkit.Process {
		cmd := exec.Command(x.command[0], append(x.command[1:], addr, checkpoint, "users")...)
		cmd.Env = append(os.Environ(), "OUTFEED_TOKEN=sesame")
		return testkit.Start(t, cmd)
	}
	var head int64
	var want []string
	change := func(statement, event string) {
		dbtest.Exec(t, db, statement)
		head++
		want = append(want, fmt.Sprintln(head, event))
	}
	expect := func(consumer *testkit.Process) {
		t.Helper()
		testkit.Eventually(t, "the consumer's checkpoint to reach the head", func() bool {
			stored, err := os.ReadFile(checkpoint)
			return consumer.Exited() || err == nil && strings.Count(consumer.Stdout(), "\n") >= len(want) && x.reached(s.addr, string(stored), head)
		})
		equal(t, "the events", x.printed(consumer.Stdout()), want)
	}

	change("insert into users values (1, 'Ada')", "created 1 Ada")
	dbtest.Exec(t, db, "select outfeed.append('other', '1', 'left out')")
	head++
	change("insert into users values (2, 'Zoë')", "created 2 Zoë")
	consumer := start()
	expect(consumer)

	s.Kill()
	change("update users set name = 'Grace' where id = 1", "updated 1 Grace")
	change("delete from users where id = 2", "deleted 2 gone")
	consumer.WaitFor("reconnecting")
	s.start(t)
	expect(consumer)

	consumer.Kill()
	want = nil
	change("insert into users values (3, 'Edsger')", "created 3 Edsger")
	gateway := testkit.NewGateway(t, s.addr)
	addr = gateway.Addr
	gateway.Fail(1, testkit.GatewayFaults["404"])
	consumer = start()
	expect(consumer)

	for _, answer := range append(slices.Collect(maps.Values(testkit.GatewayFaults)), testkit.NoRoute) {
		gateway.Fail(1, answer)
		change("insert into users select min(id) - 1, 'Alan' from users", fmt.Sprintf("created %d Alan", 1-len(want)))
		expect(consumer)
	}
	addr = s.addr

	// A double holds only every second one of the ids that follow.
	consumer.Kill()
	s.Kill()
	head, want = 1<<53, nil
	dbtest.Exec(t, db, fmt.Sprint("update outfeed.feed set pruned_head = ", head))
	s.start(t)
	must(t, os.WriteFile(checkpoint, []byte(x.checkpoint(s.addr, head)), 0o600))
	change("insert into users values (4, 'Barbara')", "created 4 Barbara")
	consumer = start()
	expect(consumer)

	consumer.Kill()
	dbtest.Exec(t, db, "delete from users")
	s.Kill()
	run(t, testkit.Command(t, "prune", "--db", url,
		"--config", testkit.WriteFile(t, "outfeed.yaml", "retention: [{ type: users, compact_after: 1ms, delete_after: 1ms }]")))
	s.start(t)
	consumer = start()
	if code := consumer.Wait(); code != 1 || consumer.Stdout() != "" || !strings.Contains(consumer.Stderr(), "stopped: "+x.expired) {
		t.Fatalf("at an expired position the consumer exited with %d, after %q", code, consumer.Stdout())
	}
}

func firstResponse(t *testing.T, addr string, request *outfeedv1.SubscribeRequest) (*outfeedv1.SubscribeResponse, error) {
	conn := feedkit.Dial(t, addr)
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer sesame")
	stream, err := outfeedv1.NewFeedServiceClient(conn).Subscribe(ctx, request)
	must(t, err)
	return stream.Recv()
}
