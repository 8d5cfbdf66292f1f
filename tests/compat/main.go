// Command compat guards what users depend on. It lists the documented Go API, the commands and flags, and
// the configuration's keys, one promise a line, and fails if a line of a baseline is no longer listed.
// With -write it replaces the baselines. Run it through `make check-compat` and `make baselines`.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	binary := flag.String("binary", "bin/outfeed", "the outfeed binary, built from this checkout")
	dir := flag.String("baselines", "compat", "the folder of the baselines")
	write := flag.Bool("write", false, "replace the baselines")
	flag.Parse()
	log.SetFlags(0)

	guard := func(name string, lines []string, err error) error {
		if err != nil {
			return err
		}
		slices.Sort(lines)
		path := filepath.Join(*dir, name)
		if *write {
			return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644)
		}
		baseline, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if lost := missing(string(baseline), lines); len(lost) > 0 {
			return fmt.Errorf("%s: removed or changed:\n\t%s", path, strings.Join(lost, "\n\t"))
		}
		return nil
	}
	api, apiErr := goAPI(".")
	if *write { // a name stays guarded when it leaves the docs, until the next baseline
		text, err := manual(".")
		api, apiErr = documented(api, text), errors.Join(apiErr, err)
	}
	cli, cliErr := commands(*binary)
	keys, keysErr := configKeys(*binary)
	if err := errors.Join(guard("go.txt", api, apiErr), guard("cli.txt", cli, cliErr), guard("config.txt", keys, keysErr)); err != nil {
		log.Fatal(err)
	}
}

// missing returns the baseline's lines that are not among the present ones.
func missing(baseline string, present []string) (lost []string) {
	for line := range strings.Lines(baseline) {
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(present, line) {
			lost = append(lost, line)
		}
	}
	return lost
}

func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return out, nil
}
