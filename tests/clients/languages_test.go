//go:build clients

package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var must = feedkit.Must

type language string

const (
	golang language = "go"
	node   language = "node"
	java   language = "java"
)

var languages = []language{golang, node, java}

// next is the language that shares a checkpoint with this one, where a scenario has two.
func (l language) next() language {
	return map[language]language{golang: node, node: java, java: golang}[l]
}

func (l language) driver(t *testing.T) *exec.Cmd {
	switch l {
	case node:
		return exec.Command(testkit.Program(t, "node"), built(t, "node", "driver", "driver.mjs"))
	case java:
		return javaProgram(t, "driver")
	}
	self, err := os.Executable()
	must(t, err)
	return exec.Command(self)
}

func javaProgram(t *testing.T, name string) *exec.Cmd {
	jar := built(t, "java", name, "target", name+".jar")
	return exec.Command(testkit.Program(t, "java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar", jar)
}

func built(t *testing.T, parts ...string) string {
	path := filepath.Join(testkit.Root(), "clients", filepath.Join(parts...))
	_, err := os.Stat(path)
	if err != nil {
		t.Fatalf("run make test-clients, which builds the drivers: %v", err)
	}
	return path
}

// eachLanguage runs a scenario for each language at once, in a world of its own.
func eachLanguage(t *testing.T, scenario func(w *world, l language)) {
	t.Parallel()
	for _, l := range languages {
		t.Run(string(l), func(t *testing.T) {
			t.Parallel()
			scenario(newWorld(t), l)
		})
	}
}

// driver is one copy of a consumer.
type driver struct {
	*testkit.Process
	t *testing.T
}

// pause returns once SIGSTOP has taken effect.
func (d driver) pause() {
	d.t.Helper()
	d.Signal(syscall.SIGSTOP)
	testkit.Eventually(d.t, "the driver to pause", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.Pid()))
		must(d.t, err)
		return strings.Contains(string(status), "T (stopped)")
	})
}

// stop expects a clean stop.
func (d driver) stop() {
	d.t.Helper()
	code := d.Stop()
	if code != 0 || !strings.HasSuffix(d.Stdout(), "stopped\n") {
		d.t.Fatalf("after SIGTERM the driver exited with %d, and printed %q", code, d.Stdout())
	}
}

// fails expects the consumer to end for a reason, with a message that has a word for its cause.
func (d driver) fails(reason, word string) {
	d.t.Helper()
	code := d.Wait()
	_, message, found := strings.Cut(d.Stdout(), "failed: "+reason+": ")
	if code != 1 || !found || !strings.Contains(message, word) {
		d.t.Fatalf("the driver exited with %d and printed %q, want %s and %q", code, d.Stdout(), reason, word)
	}
}
