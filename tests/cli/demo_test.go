package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// startDemo has the demo keep its temporary files in its working folder, which leftovers lists.
func startDemo(t *testing.T, grpcAddr string) (demo *testkit.Process, leftovers func() []os.DirEntry) {
	cmd := testkit.Command(t, "demo", "--grpc", grpcAddr, "--http", testkit.FreeAddr(t))
	cmd.Env = append(cmd.Env, "TMPDIR="+cmd.Dir)
	return testkit.Start(t, cmd), func() []os.DirEntry {
		files, err := os.ReadDir(cmd.Dir)
		feedkit.Must(t, err)
		return files
	}
}

func TestDemoTellsItsStoryAndItsCommandsWork(t *testing.T) {
	t.Parallel()
	demo, leftovers := startDemo(t, testkit.FreeAddr(t))
	demo.WaitFor("Ctrl-C")
	story := regexp.MustCompile(`(?s)HTTP at http://127.*#1 created acme +→ name = "Acme".*#4 updated.*cut off after #4.*"welcome":"Ahoy, Acme".*` +
		`startingId 4.*#5 updated.*#6 deleted initech → ENTITY_GONE.*"welcome":"Welcome back"`)
	if !story.MatchString(demo.Stdout()) {
		t.Fatalf("the demo printed:\n%s", demo.Stdout())
	}

	commands := regexp.MustCompile(`(?m)^  \S.*$`).FindAllString(demo.Stdout(), -1)
	answers := []string{"Umbrella", "updated", "Welcome back", "Welcome back", "", "Come aboard", `"entityId": "initech"`}
	if len(commands) != len(answers) {
		t.Fatalf("the commands are %q", commands)
	}
	path := filepath.Dir(testkit.Program(t, "grpcurl")) + ":" + filepath.Dir(testkit.Program(t, "curl"))
	for i, command := range commands {
		start := func() *testkit.Process {
			cmd := exec.Command("/bin/sh", "-c", "exec "+command)
			cmd.Env = []string{"PATH=" + path}
			return testkit.Start(t, cmd)
		}
		if follows := strings.Contains(command, " tail ") || strings.Contains(command, "subscribeEvents"); follows {
			process := start()
			process.WaitFor(answers[i])
			process.Stop()
		} else {
			testkit.Eventually(t, command+" to print "+answers[i], func() bool { return strings.Contains(start().Output(), answers[i]) })
		}
	}

	demo.Signal(os.Interrupt)
	if code := demo.Wait(); code != 0 || demo.Stderr() != "" || len(leftovers()) > 0 {
		t.Errorf("the demo ended with %d and %q, and left %v", code, demo.Stderr(), leftovers())
	}
}

func TestDemoLeavesNothingWhenItEndsEarly(t *testing.T) {
	t.Parallel()
	addr := testkit.FreeAddr(t)
	first, leftovers := startDemo(t, addr)
	first.WaitFor("A real feed")
	first.Signal(syscall.SIGSTOP) // keeps its port
	second, leftBySecond := startDemo(t, addr)
	finished(second).expect(t, exitFailure, "--grpc")
	if len(leftovers()) == 0 {
		t.Error("the running demo's files are not where this test looks")
	}
	first.Signal(syscall.SIGHUP)
	first.Signal(syscall.SIGCONT)
	if first.Wait(); len(leftovers())+len(leftBySecond()) > 0 {
		t.Errorf("left behind: %v and %v", leftovers(), leftBySecond())
	}
}
