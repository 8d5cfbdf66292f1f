package testkit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Root returns the folder of the repository.
func Root() string { return root }

// root is found from the folder in which go test starts a package's tests, since a build with -trimpath knows no paths.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "scripts", "programs.txt")); err == nil {
			break
		}
	}
	return dir
}()

// Program returns the path of a program listed in scripts/programs.txt. If it
// is not installed, the test fails with a hint; tests install nothing.
func Program(t testing.TB, name string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(Root(), "scripts", "need"), "--find", name)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("this test needs %s: run `make test`, or `scripts/need %s` to install it (%v)", name, name, err)
	}
	return strings.TrimSpace(string(out))
}

// Binary returns the path of the outfeed binary: OUTFEED_TEST_BINARY, which
// `make test` sets, or else one built from this checkout, once per test run.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("OUTFEED_TEST_BINARY"); path != "" {
		return path
	}
	path, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildOnce = sync.OnceValues(func() (string, error) {
	// Packages are tested in parallel, and must not write the file at once.
	unlock, err := lockFolder(Root())
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(Root(), "bin", "test", "outfeed")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/outfeed")
	cmd.Dir = Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build outfeed: %w\n%s", err, out)
	}
	return path, nil
})

// lockFolder waits until no other process has locked the folder.
func lockFolder(path string) (unlock func(), _ error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return func() { _ = folder.Close() }, nil
}

// Command returns an outfeed command for [Start]. It runs in an empty folder of
// its own, and inherits no OUTFEED_* variable.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return command(t, Binary(t), args)
}

func command(t testing.TB, binary string, args []string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir = t.TempDir()
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "OUTFEED_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	return cmd
}

// Outfeed starts the outfeed binary with args.
func Outfeed(t testing.TB, args ...string) *Process {
	t.Helper()
	return Start(t, Command(t, args...))
}
