//go:build install

package acceptance

import (
	"os"
	"slices"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// copyOfCheckout returns a new directory. Unlike git clone, it brings the changes that are not committed.
func copyOfCheckout(t *testing.T) string {
	const copyFiles = `git -C "$0" ls-files -z --cached --others --exclude-standard | tar -C "$0" -c --null -T - | tar -x`
	clone := shell{t.TempDir(), os.Environ()}
	run(t, clone.command("bash", "-o", "pipefail", "-c", copyFiles, testkit.Root()))
	return clone.dir
}

// expectCopyOfNames starts a library's example, and expects it to follow a producer's users. It returns it running.
func expectCopyOfNames(t *testing.T, start func(addr, databaseURL string) *testkit.Process) *testkit.Process {
	producerURL, consumerURL := dbtest.PostgresURL(t), dbtest.PostgresURL(t)
	producer, copies := dbtest.Open(t, producerURL), dbtest.Open(t, consumerURL)
	dbtest.Exec(t, producer, "create table users (id int primary key, name text)", "insert into users values (1, 'Ada'), (2, 'Alan')")
	dbtest.Exec(t, copies, "create table names (id text primary key, name text)")
	s := serve(t, "--db", producerURL, "--track", "users")
	example := start(s.addr, consumerURL)
	expect := func(want ...string) {
		t.Helper()
		var names []string
		testkit.Eventually(t, "the example to copy the names", func() bool {
			must(t, copies.Raw("select name from names order by id").Scan(&names).Error)
			return slices.Equal(names, want) || example.Exited()
		})
		equal(t, "the names", names, want)
	}
	expect("Ada", "Alan")
	dbtest.Exec(t, producer, "update users set name = 'Zoë' where id = 1", "delete from users where id = 2")
	expect("Zoë")
	return example
}
