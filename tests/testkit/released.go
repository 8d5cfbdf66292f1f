package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// releasedCommit is the last release, from which users upgrade.
const releasedCommit = "1b536e067c0ec0cd7d17a3190c8498881b051c5e"

// ReleasedSource returns a folder with the files of the last release. They come from git's history, and
// are kept in the user's cache folder.
func ReleasedSource(t testing.TB) string {
	t.Helper()
	dir, err := releasedSource()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// ReleasedCommand is [Command] for the binary of the last release: OUTFEED_TEST_RELEASED_BINARY, or else
// one built from [ReleasedSource].
func ReleasedCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	if path := os.Getenv("OUTFEED_TEST_RELEASED_BINARY"); path != "" {
		return command(t, path, args)
	}
	path, err := releasedBinary()
	if err != nil {
		t.Fatal(err)
	}
	return command(t, path, args)
}

// Go returns a go command in a module's folder, with the flags of `make build`, whose compiled packages it shares.
func Go(dir, verb string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", append([]string{verb, "-trimpath", "-buildvcs=false"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return cmd
}

var releasedSource = sync.OnceValues(func() (string, error) {
	return keepReleased("source", func(path string) error {
		err := succeed(exec.Command("git", "-C", Root(), "archive", "--prefix", "source/", "--output", path+".tar", releasedCommit))
		if err != nil {
			return fmt.Errorf("this test needs the last release's commit, which a shallow clone lacks; run `git fetch --unshallow`: %w", err)
		}
		return succeed(exec.Command("tar", "-C", filepath.Dir(path), "-xf", path+".tar"))
	})
})

var releasedBinary = sync.OnceValues(func() (string, error) {
	source, err := releasedSource()
	if err != nil {
		return "", err
	}
	return keepReleased("outfeed", func(path string) error { return succeed(Go(source, "build", "-o", path, "./cmd/outfeed")) })
})

// keepReleased returns the path of a file or folder in the cache, which write makes if it is missing.
func keepReleased(name string, write func(path string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "outfeed", "released", releasedCommit)
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Packages are tested in parallel, and only one should do the work.
	unlock, err := lockFolder(dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	scratch, err := os.MkdirTemp(dir, "scratch")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := write(filepath.Join(scratch, name)); err != nil {
		return "", err
	}
	return path, os.Rename(filepath.Join(scratch, name), path)
}

func succeed(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
