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

// ReleasedCommand is [Command] for the binary of the last release: OUTFEED_TEST_RELEASED_BINARY, or else
// one built from git's history, which is kept in the user's cache folder.
func ReleasedCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	if path := os.Getenv("OUTFEED_TEST_RELEASED_BINARY"); path != "" {
		return command(t, path, args)
	}
	path, err := buildReleased()
	if err != nil {
		t.Fatalf("build the released binary from commit %s, which a shallow clone lacks; or set OUTFEED_TEST_RELEASED_BINARY: %v", releasedCommit, err)
	}
	return command(t, path, args)
}

var buildReleased = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "outfeed", "released", releasedCommit)
	path := filepath.Join(dir, "outfeed")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Test runs that build at once each have a folder, and only a whole binary gets the name.
	source, err := os.MkdirTemp(dir, "source")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	for _, step := range [][]string{
		{"git", "-C", Root(), "archive", "--output", filepath.Join(source, "source.tar"), releasedCommit},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-o", "built", "./cmd/outfeed"},
	} {
		cmd := exec.Command(step[0], step[1:]...)
		cmd.Dir = source
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return path, os.Rename(filepath.Join(source, "built"), path)
})
