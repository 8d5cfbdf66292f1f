//go:build install

package acceptance

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

const quickJVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

// TestInstallJava follows docs/java.md: it installs the libraries from a clone, and runs the example on them.
func TestInstallJava(t *testing.T) {
	t.Parallel()
	repository := mavenRepository(t)
	env := append(os.Environ(), "MAVEN_OPTS="+quickJVM+" -Dmaven.repo.local="+repository, "JAVA_TOOL_OPTIONS="+quickJVM)
	clone, project := shell{t.TempDir(), env}, shell{t.TempDir(), env}
	mvn := testkit.Program(t, "mvn")
	// Unlike git clone, this brings the changes that are not committed.
	const copyFiles = `git -C "$0" ls-files -z --cached --others --exclude-standard | tar -C "$0" -c --null -T - | tar -x`
	run(t, clone.command("bash", "-o", "pipefail", "-c", copyFiles, testkit.Root()))
	run(t, clone.command(mvn, "-B", "-q", "-f", "clients/java", "install"))
	must(t, os.CopyFS(project.dir, os.DirFS(filepath.Join(clone.dir, "examples", "java-consumer"))))
	must(t, os.RemoveAll(clone.dir))
	run(t, project.command("ls", filepath.Join(repository, "io", "outfeed", "outfeed-spring-boot-starter")))
	run(t, project.command(mvn, "-B", "-q", "compile", "dependency:copy-dependencies"))

	producerURL, consumerURL := dbtest.PostgresURL(t), dbtest.PostgresURL(t)
	producer, copies := dbtest.Open(t, producerURL), dbtest.Open(t, consumerURL)
	dbtest.Exec(t, producer, "create table users (id int primary key, name text)", "insert into users values (1, 'Ada'), (2, 'Alan')")
	dbtest.Exec(t, copies, "create table names (id text primary key, name text)")
	s := serve(t, "--db", producerURL, "--track", "users")
	user, address, _ := strings.Cut(strings.TrimPrefix(consumerURL, "postgres://"), "@")
	jdbcURL := "jdbc:postgresql://" + address + "&user=" + user
	example := testkit.Start(t, project.command(testkit.Program(t, "java"), "-cp", "target/classes:target/dependency/*", "Names", s.addr, jdbcURL))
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
}

// mavenRepository returns a local repository that shares the user's downloads, and has nothing of Outfeed's.
func mavenRepository(t *testing.T) string {
	home, err := os.UserHomeDir()
	must(t, err)
	own := t.TempDir()
	must(t, os.Mkdir(filepath.Join(own, "io"), 0o700))
	for folder, apart := range map[string]string{"": "io", "io": "outfeed"} {
		groups, err := filepath.Glob(filepath.Join(home, ".m2", "repository", folder, "*"))
		must(t, err)
		for _, group := range groups {
			if filepath.Base(group) != apart {
				must(t, os.Symlink(group, filepath.Join(own, folder, filepath.Base(group))))
			}
		}
	}
	return own
}
