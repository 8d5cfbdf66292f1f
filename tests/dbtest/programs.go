package dbtest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// Tool runs one of PostgreSQL's client programs, such as pg_dump or pg_restore,
// and returns its stdout. The test fails if the program does.
func Tool(t testing.TB, name string, args ...string) string {
	t.Helper()
	return run(t, exec.Command(binary(t, name), args...))
}

// ToolPath returns the path of one of PostgreSQL's programs.
func ToolPath(t testing.TB, name string) string { return binary(t, name) }

// Psql feeds a script, such as the output of pg_dump, to psql and returns the
// rows that it printed, without headings. The test fails at the first error.
func Psql(t testing.TB, postgresURL, script string) string {
	t.Helper()
	cmd := exec.Command(binary(t, "psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "--dbname", postgresURL)
	cmd.Stdin = strings.NewReader(script)
	return run(t, cmd)
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	return testkit.Start(t, cmd).Output()
}

var installed atomic.Pointer[string]

// binary returns the path of one of PostgreSQL's programs.
func binary(t testing.TB, name string) string {
	t.Helper()
	if dir := os.Getenv("OUTFEED_TEST_PG_BIN"); dir != "" {
		return filepath.Join(dir, name)
	}
	if installed.Load() == nil {
		initdb, err := filepath.EvalSymlinks(testkit.Program(t, "initdb"))
		if err != nil {
			t.Fatal(err)
		}
		installed.Store(new(filepath.Dir(initdb)))
	}
	return filepath.Join(*installed.Load(), name)
}

// template returns a cluster to copy. initdb is slow, so its result is kept for
// all test runs of one user and one build of PostgreSQL.
func template(t testing.TB) string {
	t.Helper()
	initdb := binary(t, "initdb")
	info, err := os.Stat(initdb)
	if err != nil {
		t.Fatal(err)
	}
	build := sha256.Sum256(fmt.Append(nil, initdb, info.ModTime().Unix()))
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("outfeed-initdb-%d-%x", os.Getuid(), build[:6]))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	fresh := filepath.Join(scratch(t), "data")
	run(t, unprivileged(t, initdb, "-D", fresh, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync", "--wal-segsize=1"))
	if os.Rename(fresh, dir) != nil {
		return fresh // another test was quicker
	}
	return dir
}

// unprivileged returns a command that does not run as root, which PostgreSQL
// and PgBouncer refuse.
func unprivileged(t testing.TB, path string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(path, args...)
	cmd.Dir = os.TempDir()
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential(t)}
	return cmd
}

// scratch returns a temporary folder that unprivileged commands can write,
// which t.TempDir is not.
func scratch(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "outfeed-pg-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if owner := credential(t); owner != nil {
		if err := os.Chown(dir, int(owner.Uid), int(owner.Gid)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// credential returns the user that servers run as, or nil for the current one.
func credential(t testing.TB) *syscall.Credential {
	t.Helper()
	if os.Getuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Fatal(err)
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
