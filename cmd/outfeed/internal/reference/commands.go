package reference

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// sharedFrom is how many commands must have a flag for the page to describe it only once.
const sharedFrom = 4

const flagHeader = "| Flag | Meaning |\n|---|---|\n"

var variable = regexp.MustCompile(` \[\$(\w+)\]`)

// Commands returns the page on root and all the commands under it.
func Commands(root *cobra.Command) string {
	commands := leaves(root)
	var out strings.Builder
	fmt.Fprintf(&out, "%s# The command line\n\n%s\n\n| Command | Does |\n|---|---|\n", notice, prose(root.Long))
	for _, cmd := range commands {
		fmt.Fprintf(&out, "| [`%s`](#%s) | %s. |\n", name(cmd), strings.ReplaceAll(name(cmd), " ", "-"), prose(cmd.Short))
	}
	out.WriteString("\n`outfeed completion SHELL` prints a completion script for `bash`, `zsh`, `fish` or `powershell`.\n")

	out.WriteString("\n## Shared flags\n\nEvery command takes the flags for logs, and lists those of the others that it takes.\n\n" + flagHeader)
	for _, f := range flags(root.PersistentFlags()) {
		out.WriteString(flagRow(f))
	}
	uses := map[string]int{}
	for _, cmd := range commands {
		for _, f := range flags(cmd.LocalFlags()) {
			row := flagRow(f)
			uses[row]++
			if uses[row] == sharedFrom {
				out.WriteString(row)
			}
		}
	}
	for _, cmd := range commands {
		writeCommand(&out, cmd, uses)
	}
	return out.String()
}

// writeCommand writes one section. uses counts the commands that have each flag's row.
func writeCommand(out *strings.Builder, cmd *cobra.Command, uses map[string]int) {
	usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
	fmt.Fprintf(out, "\n## %s\n\n`%s`\n\n%s\n", name(cmd), usage, prose(cmp.Or(cmd.Long, cmd.Short+".")))
	if cmd.Example != "" {
		fmt.Fprintf(out, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
	var own, shared []string
	for _, f := range flags(cmd.LocalFlags()) {
		if uses[flagRow(f)] >= sharedFrom {
			shared = append(shared, code("--"+f.Name))
		} else {
			own = append(own, flagRow(f))
		}
	}
	if own != nil {
		out.WriteString("\n" + flagHeader + strings.Join(own, ""))
	}
	if shared != nil {
		fmt.Fprintf(out, "\n[Shared flags](#shared-flags): %s.\n", strings.Join(shared, ", "))
	}
}

// leaves returns the commands under cmd that hold no others.
func leaves(cmd *cobra.Command) []*cobra.Command {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	var all []*cobra.Command
	for _, child := range cmd.Commands() {
		all = append(all, leaves(child)...)
	}
	return all
}

func name(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

func flags(set *pflag.FlagSet) []*pflag.Flag {
	var all []*pflag.Flag
	set.VisitAll(func(f *pflag.Flag) { all = append(all, f) })
	return all
}

func flagRow(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	names := code(strings.TrimSpace("--" + f.Name + " " + value))
	if match := variable.FindStringSubmatch(usage); match != nil {
		names += ", " + code(match[1])
		usage = strings.Replace(usage, match[0], "", 1)
	}
	switch f.DefValue {
	case "", "0", "false", "[]":
	default:
		usage += " (default " + f.DefValue + ")"
	}
	return fmt.Sprintf("| %s | %s |\n", names, prose(usage))
}
