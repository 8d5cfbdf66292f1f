package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a running program whose output is kept.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr Buffer
	done           chan struct{}
}

// Start starts cmd, capturing its stdout and stderr unless they are set. The
// process is killed when the test ends, and the end of its stderr is logged if
// the test has failed. A data race that it reports fails the test.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	dieWithParent(cmd.SysProcAttr)
	cmd.WaitDelay = 5 * time.Second // its children may keep the pipes open
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // Wait reports the exit code
	}()
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.Stderr(), "WARNING: DATA RACE") {
			t.Errorf("%s reported a data race:\n%s", p.name(), p.Stderr())
		} else if log := p.Stderr(); t.Failed() && log != "" {
			t.Logf("stderr of %s:\n%s", p.name(), log[max(0, len(log)-4096):])
		}
	})
	return p
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written to stdout so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to stderr so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit code, which is -1 after death by a signal. It fails the
// test if the process outlasts [Patience].
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, p.name()+" to exit", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Output waits for the process, fails the test unless it succeeded, and returns
// its stdout.
func (p *Process) Output() string {
	p.t.Helper()
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("%s exited with %d", p.cmd, code)
	}
	return p.Stdout()
}

// WaitFor waits until text appears on stdout or stderr, and fails the test if
// the process ends without it.
func (p *Process) WaitFor(text string) {
	p.t.Helper()
	printed := func() bool { return strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text) }
	poll(func() bool { return p.Exited() || printed() })
	if !printed() {
		p.t.Fatalf("%s did not print %q (exited: %t); stdout:\n%s", p.name(), text, p.Exited(), p.Stdout())
	}
}

// Buffer collects text that one goroutine writes while another reads it.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
