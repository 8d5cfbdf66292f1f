// Command outfeed serves a database's outbox over gRPC and HTTP, and reads and
// maintains feeds. docs/cli.md describes its commands.
//
// Each command lives in a file of its own, whose init function calls addCommand.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
