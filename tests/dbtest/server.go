package dbtest

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// Server is a PostgreSQL cluster that belongs to one test. It listens on
// loopback, trusts every role, and keeps its address across restarts.
type Server struct {
	// URL leads to the database "postgres" as the superuser.
	URL string
	// Addr is the host:port of URL.
	Addr string

	t        testing.TB
	dir      string
	settings []string
	process  *testkit.Process
}

// StartServer starts a new cluster from the installed binaries, or from those
// in the folder OUTFEED_TEST_PG_BIN. Each setting is "name=value". fsync is off
// unless it or OUTFEED_TEST_PG_FSYNC is set: a killed process loses nothing that
// the kernel has been given.
func StartServer(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := newServer(t, settings)
	run(t, unprivileged(t, "cp", "-Rp", template(t), s.data()))
	s.Start()
	return s
}

func newServer(t testing.TB, settings []string) *Server {
	t.Helper()
	addr := testkit.FreeAddr(t)
	return &Server{
		URL:      "postgres://postgres@" + addr + "/postgres?sslmode=disable",
		Addr:     addr,
		t:        t,
		dir:      scratch(t),
		settings: settings,
	}
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

// NewDatabase creates an empty database and returns its URL.
func (s *Server) NewDatabase() string {
	s.t.Helper()
	return withDatabase(s.t, s.URL, createDatabase(s.t, s.URL))
}

// URLOf returns the URL on this server of the database that another server's
// URL names, for use on a standby or a copy.
func (s *Server) URLOf(postgresURL string) string {
	s.t.Helper()
	u := parse(s.t, postgresURL)
	u.Host = s.Addr
	return u.String()
}

// Start starts a stopped server and waits until it accepts connections.
func (s *Server) Start() {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(s.Addr)
	args := []string{"-D", s.data(), "-h", host, "-p", port}
	fsync := cmp.Or(os.Getenv("OUTFEED_TEST_PG_FSYNC"), "off")
	defaults := []string{"unix_socket_directories=", "fsync=" + fsync, "shared_buffers=32MB", "dynamic_shared_memory_type=mmap"}
	for _, setting := range append(defaults, s.settings...) {
		args = append(args, "-c", setting)
	}
	launch := func() {
		process := testkit.Start(s.t, unprivileged(s.t, binary(s.t, "postgres"), args...))
		s.process = process
		// Unlike SIGKILL, this has the server end its children and free its shared memory.
		s.t.Cleanup(func() { process.Signal(syscall.SIGQUIT); process.Wait() })
	}
	launch()
	testkit.Eventually(s.t, "PostgreSQL to start", func() bool {
		if !s.process.Exited() {
			return execute(s.URL, "select 1") == nil
		}
		// After a kill, a child of the old server may take a moment to go.
		if !strings.Contains(s.process.Stderr(), "pre-existing shared memory block") {
			s.t.Fatal("PostgreSQL did not start")
		}
		launch()
		return false
	})
}

// Stop shuts the server down cleanly, ending its connections.
func (s *Server) Stop() {
	s.t.Helper()
	s.process.Signal(syscall.SIGINT)
	s.process.Wait()
}

// Restart is Stop, then Start.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

// Kill ends every process of the server with SIGKILL, and leaves it down.
func (s *Server) Kill() {
	s.t.Helper()
	if s.process.Exited() {
		return
	}
	s.process.Signal(syscall.SIGSTOP) // so that it neither forks nor reaps meanwhile
	for _, pid := range children(s.process.Pid()) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	s.process.Kill()
}

// Crash is Kill, then Start: it returns when recovery has finished.
func (s *Server) Crash() {
	s.t.Helper()
	s.Kill()
	s.Start()
}

// Log returns what the server has logged since it last started.
func (s *Server) Log() string { return s.process.Stderr() }

// Standby starts a streaming, read-only standby of s.
func (s *Server) Standby() *Server {
	s.t.Helper()
	return s.backup("--write-recovery-conf")
}

// Clone starts an independent server from a physical backup of s, taken now.
func (s *Server) Clone() *Server {
	s.t.Helper()
	return s.backup()
}

func (s *Server) backup(args ...string) *Server {
	s.t.Helper()
	other := newServer(s.t, s.settings)
	args = append(args, "--dbname", s.URL, "--pgdata", other.data(), "--checkpoint=fast", "--no-sync", "--no-manifest")
	run(s.t, unprivileged(s.t, binary(s.t, "pg_basebackup"), args...))
	other.Start()
	return other
}

// CatchUp waits until a standby has replayed all that primary has written.
func (s *Server) CatchUp(primary *Server) {
	s.t.Helper()
	lsn := strings.TrimSpace(Psql(s.t, primary.URL, "select pg_current_wal_flush_lsn()"))
	testkit.Eventually(s.t, "the standby to catch up", func() bool {
		return Psql(s.t, s.URL, "select pg_last_wal_replay_lsn() >= '"+lsn+"'") == "t\n"
	})
}

// Promote makes a standby a primary, and waits until it accepts writes.
func (s *Server) Promote() {
	s.t.Helper()
	if Psql(s.t, s.URL, "select pg_promote()") != "t\n" {
		s.t.Fatal("the standby was not promoted in time")
	}
}

// children lists the children of a process. PostgreSQL gives each a process
// group of its own, so one signal cannot reach them all.
func children(parent int) []int {
	var pids []int
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		status, _ := os.ReadFile(file)
		if strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(parent)+"\n") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}
