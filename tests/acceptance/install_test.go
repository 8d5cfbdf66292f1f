//go:build install

package acceptance

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

const (
	module  = "github.com/outfeed/outfeed"
	version = "v0.0.1-install"
)

// heavy names the modules that only the binary, and the packages made for them, may link.
var heavy = []string{"mongo", "nats", "sqlite", "mssql", "cobra", "progressbar", "go-yaml"}

// shell runs commands in one folder and environment.
type shell struct {
	dir string
	env []string
}

func (s shell) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

func TestInstall(t *testing.T) {
	user := newUser(t)
	mainJob := func(t *testing.T, binary string) {
		if got := run(t, user.command(binary, "version")); !strings.HasPrefix(got, "outfeed "+version+" ") {
			t.Errorf("the version is %q, want %s", got, version)
		}
		equal(t, "what the binary links", linked(t, binary), heavy)
		dbtest.EachURL(t, func(t *testing.T, database string) { trackAndRead(t, user, binary, database) })
	}

	t.Run("archive", func(t *testing.T) {
		downloads := shell{t.TempDir(), user.env}
		run(t, exec.Command("make", "-C", testkit.Root(), "dist",
			"DIST="+downloads.dir, "VERSION="+version, "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH))
		name := fmt.Sprintf("outfeed_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
		equal(t, "the checksums", run(t, downloads.command("sha256sum", "--check", "SHA256SUMS")), name+".tar.gz: OK\n")
		run(t, downloads.command("tar", "-xzf", name+".tar.gz"))
		unpacked := shell{filepath.Join(downloads.dir, name), user.env}
		run(t, unpacked.command("ls", "LICENSE", "README.md", "docs/install.md"))
		run(t, unpacked.command(testkit.Program(t, "protoc"), "-I", "proto", "-o", "contract.binpb",
			"outfeed/v1/event_service.proto", "outfeed/v1/feed_service.proto"))

		binary := filepath.Join(unpacked.dir, "outfeed")
		file, err := elf.Open(binary)
		must(t, err)
		defer file.Close()
		if file.Section(".interp") != nil {
			t.Error("the binary is linked dynamically")
		}
		mainJob(t, binary)
	})

	t.Run("go install", func(t *testing.T) {
		run(t, user.command("go", "install", module+"/cmd/outfeed@"+version))
		mainJob(t, filepath.Join(user.dir, "outfeed"))
	})

	t.Run("library", func(t *testing.T) {
		service := shell{t.TempDir(), user.env}
		must(t, os.CopyFS(service.dir, os.DirFS("testdata/library")))
		run(t, service.command("go", "mod", "init", "example.com/service"))
		run(t, service.command("go", "get", module+"@"+version, "."))
		run(t, service.command("go", "build"))
		binary := filepath.Join(service.dir, "service")
		equal(t, "what the library links", linked(t, binary), nil)
		equal(t, "the service's output", testkit.Start(t, service.command(binary, dbtest.PostgresURL(t))).Output(),
			"1 created 7 Grace\n2 updated 7 Grace\n")
	})
}

// newUser returns an empty folder, and an environment in which the module's path leads to a git
// repository with this checkout's files. Nothing of it outlasts the test but Go's build cache.
func newUser(t *testing.T) shell {
	checkout := shell{testkit.Root(), nil}
	run(t, checkout.command("go", "mod", "download"))
	goEnv := func(name string) string { return strings.TrimSpace(run(t, checkout.command("go", "env", name))) }

	home, repository := t.TempDir(), t.TempDir()
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "OUTFEED_") || strings.HasPrefix(variable, "GIT_")
	})
	env = append(env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_ALLOW_PROTOCOL=file",
		// As in docs/install.md.
		"GOPRIVATE="+module, "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		// A module cache of its own, filled from the real one, whose contents are verified already.
		"GOMODCACHE="+t.TempDir(), "GOPROXY=file://"+goEnv("GOMODCACHE")+"/cache/download,"+goEnv("GOPROXY"), "GOSUMDB=off",
		// With the flags of scripts/dist, all three builds share their compiled dependencies.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw",
		"GOBIN="+home, "GOWORK=off")

	run(t, shell{repository, env}.command("git", "init", "--bare", "--initial-branch=main"))
	snapshot := shell{checkout.dir, append(slices.Clone(env), "GIT_DIR="+repository, "GIT_WORK_TREE="+checkout.dir)}
	run(t, snapshot.command("git", "add", "--all"))
	run(t, snapshot.command("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", version))
	run(t, snapshot.command("git", "tag", version))
	return shell{home, env}
}

// linked returns the members of heavy that a binary holds.
func linked(t *testing.T, binary string) (found []string) {
	info, err := buildinfo.ReadFile(binary)
	must(t, err)
	var modules string
	for _, dependency := range info.Deps {
		modules += dependency.Path + " "
	}
	for _, name := range heavy {
		if strings.Contains(modules, name) {
			found = append(found, name)
		}
	}
	return found
}

func trackAndRead(t *testing.T, user shell, binary, database string) {
	db, addr := dbtest.Open(t, database), testkit.FreeAddr(t)
	dbtest.Exec(t, db, "create table users (id integer primary key, name text)")
	server := testkit.Start(t, user.command(binary, "serve", "--db", database, "--track", "users:backfill=false", "--grpc", addr, "--http", "127.0.0.1:0"))
	server.WaitFor("msg=serving")
	dbtest.Exec(t, db, "insert into users values (7, 'Ada')", "update users set name = 'Grace'")

	equal(t, "the events", jsonLines[replayed](t, run(t, user.command(binary, "replay", "--addr", addr, "--json"))), []replayed{
		{ID: 1, EntityType: "users", EntityID: "7", EventType: "created"},
		{ID: 2, EntityType: "users", EntityID: "7", EventType: "updated"},
	})
	if state := run(t, user.command(binary, "get", "--addr", addr, "1")); !strings.Contains(state, `"Grace"`) {
		t.Errorf("the state is %s", state)
	}
	equal(t, "the server's exit code", server.Stop(), 0)
}
