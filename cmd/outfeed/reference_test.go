package main

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/cli"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/reference"
	"github.com/outfeed/outfeed/tests/testkit"
)

var write = flag.Bool("write", false, "write the references in docs/ anew")

func TestTheReferencesAreCurrent(t *testing.T) {
	schema, err := config.Schema(kinds)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"cli.md":           reference.Commands(cli.Program{Kinds: kinds}.Command()),
		"configuration.md": reference.Configuration(schema),
	} {
		path := filepath.Join(testkit.Root(), "docs", name)
		if *write {
			if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if string(got) != want {
			t.Errorf("docs/%s is stale: run make generate", name)
		}
	}
}
