package acceptance

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// serveReleased is [serve] for the binary of the last release.
func serveReleased(t *testing.T, args ...string) *server {
	t.Helper()
	s := &server{addr: testkit.FreeAddr(t), args: args}
	s.Process = testkit.Start(t, testkit.ReleasedCommand(t, s.arguments()...))
	s.WaitFor("msg=serving")
	return s
}

// service is the path of testdata/service, built with the library of the last release.
type service string

func buildService(t *testing.T) service {
	source, err := filepath.Abs("testdata/service/main.go")
	must(t, err)
	path := filepath.Join(t.TempDir(), "service")
	run(t, testkit.Go(testkit.ReleasedSource(t), "build", "-ldflags=-w", "-o", path, source))
	return service(path)
}

func (s service) command(args ...string) *exec.Cmd { return exec.Command(string(s), args...) }

func (s service) start(t *testing.T, args ...string) *testkit.Process {
	return testkit.Start(t, s.command(args...))
}

// TestUpgradeFromTheRelease runs the programs of the last release beside this checkout's.
func TestUpgradeFromTheRelease(t *testing.T) {
	t.Parallel()
	testkit.Binary(t) // builds it, which the writers should not have to outlast
	released := buildService(t)
	t.Run("rolling", func(t *testing.T) { rollEach(t, released) })
	t.Run("of full databases", func(t *testing.T) { upgradeEachFull(t, released) })
}
