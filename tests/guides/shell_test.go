package guides

import (
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// buildPatience allows for a guide's go build with an empty cache.
const buildPatience = 5 * time.Minute

// shell is a reader's terminal. It ends at the first command that fails.
type shell struct {
	t       *testing.T
	process *testkit.Process
	stdin   io.Writer
}

func startShell(t *testing.T, grpcAddr, httpAddr string) *shell {
	server := dbtest.StartServer(t)
	dbtest.Psql(t, server.URL, "create role reader login createdb") // the guides need no superuser
	postgres, err := url.Parse(server.URL)
	feedkit.Must(t, err)
	initdb, err := filepath.EvalSymlinks(testkit.Program(t, "initdb"))
	feedkit.Must(t, err)
	path := []string{filepath.Dir(testkit.Binary(t)), filepath.Dir(initdb), os.Getenv("PATH")}

	cmd := exec.Command("bash", "-eu", "-o", "pipefail")
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "OUTFEED_") })
	cmd.Env = append(cmd.Env, "PATH="+strings.Join(path, ":"), "CLONE="+testkit.Root(),
		"CGO_ENABLED=0", // shares the compiled packages of make build
		"PGHOST="+postgres.Hostname(), "PGPORT="+postgres.Port(), "PGUSER=reader", "PSQLRC="+os.DevNull,
		"OUTFEED_GRPC="+grpcAddr, "OUTFEED_ADDR="+grpcAddr, "OUTFEED_HTTP="+httpAddr)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	feedkit.Must(t, err)
	s := &shell{t: t, process: testkit.Start(t, cmd), stdin: stdin}
	t.Cleanup(func() {
		_ = syscall.Kill(-s.process.Pid(), syscall.SIGKILL) // with its jobs, if any are left
		s.checkLogs(os.DirFS(cmd.Dir))
	})
	return s
}

// checkLogs reads what the guide's jobs have logged, and shows it after a failure.
func (s *shell) checkLogs(dir fs.FS) {
	names, err := fs.Glob(dir, "*.log")
	feedkit.Must(s.t, err)
	for _, name := range names {
		log, err := fs.ReadFile(dir, name)
		feedkit.Must(s.t, err)
		if s.t.Failed() || strings.Contains(string(log), "DATA RACE") {
			s.t.Errorf("%s:\n%s", name, log)
		}
	}
}

// run returns what script prints.
func (s *shell) run(script string) string {
	s.t.Helper()
	const done = "\x1e\n"
	start := len(s.process.Stdout())
	_, err := fmt.Fprintf(s.stdin, "{\n%s\n} </dev/null 2>&1\necho %s", script, done)
	feedkit.Must(s.t, err)
	for deadline := time.Now().Add(buildPatience); ; time.Sleep(5 * time.Millisecond) {
		exited := s.process.Exited()
		output, _, finished := strings.Cut(s.process.Stdout()[start:], done)
		if finished {
			return output
		}
		if exited || time.Now().After(deadline) {
			s.t.Fatalf("this did not succeed:\n%s\nIt printed:\n%s", script, output)
		}
	}
}

// await repeats a command until it prints want, however its words are spaced.
func (s *shell) await(command, want string) {
	s.t.Helper()
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(squeeze(want)), "…", ".*") + "$")
	for deadline := time.Now().Add(testkit.Patience); ; time.Sleep(100 * time.Millisecond) {
		got := s.run(command + " || true")
		if pattern.MatchString(squeeze(got)) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("$ %s\n%s\nwant:\n%s", command, got, want)
		}
	}
}

// squeeze drops blank lines and indentation, and leaves one space between words.
func squeeze(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return strings.Join(lines, "\n")
}
