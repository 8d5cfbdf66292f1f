//go:build clients

package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// It runs alone, since Spring takes long to start beside the other scenarios.
func TestANodeServiceKeepsAReadModelOfASpringService(t *testing.T) {
	w := newWorld(t)
	w.serve()
	dbtest.Exec(t, w.consumer, "create table orders (id bigint primary key, total numeric, actor text)")
	model := w.start(node, "MODE=orders", "TYPES=order")
	cmd := javaProgram(t, "spring-service")
	input, err := cmd.StdinPipe()
	must(t, err)
	spring := w.launch(cmd, "DB="+w.producerURL, "ADDRS=")
	send := func(line, want string) {
		t.Helper()
		before := spring.Stdout()
		_, err := fmt.Fprintln(input, line)
		must(t, err)
		testkit.Eventually(t, "an answer to "+line, func() bool { return len(spring.Stdout()) > len(before) })
		contains(t, strings.TrimPrefix(spring.Stdout(), before), want)
	}
	expect := func(want ...string) {
		t.Helper()
		w.awaitCheckpoint(w.commit())
		equal(t, "Spring's orders", column[string](t, w.producer, "select id || ' ' || total || ' spring' from orders order by id"), want)
		equal(t, "Node's orders", column[string](t, w.consumer, "select id || ' ' || total || ' ' || actor from orders order by id"), want)
	}

	send("place 1 9.95", "committed")
	send("fail 2 1", "rolled back")
	send("place 9007199254740993 0.10000000000000000001", "committed")
	expect("1 9.95 spring", "9007199254740993 0.10000000000000000001 spring")

	model.stop()
	send("place 1 5", "rolled back") // a duplicate key
	send("cancel 1", "committed")
	send("place 3 7", "committed")
	w.start(node, "MODE=orders", "TYPES=order")
	expect("3 7 spring", "9007199254740993 0.10000000000000000001 spring")
}
