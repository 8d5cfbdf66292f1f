//go:build install

package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

const quickJVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

// TestInstallJava follows docs/clients.md: it installs the libraries from a clone, and runs the example on them.
func TestInstallJava(t *testing.T) {
	t.Parallel()
	repository := mavenRepository(t)
	env := append(os.Environ(), "MAVEN_OPTS="+quickJVM+" -Dmaven.repo.local="+repository, "JAVA_TOOL_OPTIONS="+quickJVM)
	clone, project := shell{copyOfCheckout(t), env}, shell{t.TempDir(), env}
	mvn := testkit.Program(t, "mvn")
	run(t, clone.command(mvn, "-B", "-q", "-f", "clients/java", "install"))
	must(t, os.CopyFS(project.dir, os.DirFS(filepath.Join(clone.dir, "examples", "java-consumer"))))
	must(t, os.RemoveAll(clone.dir))
	run(t, project.command("ls", filepath.Join(repository, "io", "outfeed", "outfeed-spring-boot-starter")))
	run(t, project.command(mvn, "-B", "-q", "compile", "dependency:copy-dependencies"))

	expectCopyOfNames(t, func(addr, databaseURL string) *testkit.Process {
		user, address, _ := strings.Cut(strings.TrimPrefix(databaseURL, "postgres://"), "@")
		jdbcURL := "jdbc:postgresql://" + address + "&user=" + user
		return testkit.Start(t, project.command(testkit.Program(t, "java"), "-cp", "target/classes:target/dependency/*", "Names", addr, jdbcURL))
	})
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
