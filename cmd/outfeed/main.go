// Command outfeed serves a database's outbox over gRPC and HTTP, and reads and
// maintains feeds. docs/cli.md describes its commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/cli"
)

// release is set by the linker in a release archive.
var release string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	program := cli.Program{Kinds: kinds, Release: release, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(program.Run(ctx, os.Args[1:]))
}
