//go:build install

package acceptance

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// TestInstallNode follows docs/clients.md: it packs the library in a clone, and runs the example on the package alone.
func TestInstallNode(t *testing.T) {
	t.Parallel()
	env := append(os.Environ(), "npm_config_prefer_offline=true", "npm_config_audit=false", "npm_config_fund=false")
	clone, project := shell{copyOfCheckout(t), env}, shell{t.TempDir(), env}
	library := shell{filepath.Join(clone.dir, "clients", "node"), env}
	node, npm := testkit.Program(t, "node"), testkit.Program(t, "npm")
	must(t, os.CopyFS(project.dir, os.DirFS(filepath.Join(clone.dir, "examples", "node-consumer"))))
	run(t, library.command(npm, "ci", "--ignore-scripts"))
	run(t, library.command(npm, "pack", "--pack-destination", project.dir))
	must(t, os.RemoveAll(clone.dir))
	run(t, project.command(npm, "install", "--ignore-scripts"))

	const fromCommonJS = `[
		require("@outfeed/client").Outbox.name,
		require("@outfeed/client/feed-service").FeedServiceClient.serviceName,
		require("@outfeed/client/event-service").EventServiceClient.serviceName,
	].join(" ")`
	required := run(t, project.command(node, "--input-type=commonjs", "--print", fromCommonJS))
	equal(t, "what CommonJS gets", required, "Outbox outfeed.v1.FeedService outfeed.v1.EventService\n")

	example := expectCopyOfNames(t, func(addr, databaseURL string) *testkit.Process {
		return testkit.Start(t, project.command(node, "main.js", addr, databaseURL))
	})
	equal(t, "the exit code after SIGTERM", example.Stop(), 0)
}
