package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

var (
	helpCommand = regexp.MustCompile(`(?m)^  (\S+) `)
	helpFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--\S+)( \S+)?  .*?(?:\[\$(\w+)\].*)?$`)
)

// commands lists a command, its flags with their short forms and variables, and the commands below it.
func commands(binary string, path ...string) ([]string, error) {
	out, err := output(exec.Command(binary, append(slices.Clone(path), "--help")...))
	if err != nil {
		return nil, err
	}
	name := strings.Join(append([]string{"outfeed"}, path...), " ")
	lines := []string{name}
	for _, match := range helpFlag.FindAllStringSubmatch(section(out, "Flags"), -1) {
		short, flag, value, variable := match[1], match[2], match[3], match[4]
		if flag == "--help" {
			continue
		}
		if value != "" {
			flag += " VALUE"
		}
		lines = append(lines, name+" "+flag)
		if short != "" {
			lines = append(lines, name+" "+flag+", or "+short)
		}
		if variable != "" {
			lines = append(lines, name+" "+flag+", or $"+variable)
		}
	}
	for _, match := range helpCommand.FindAllStringSubmatch(section(out, "Available Commands"), -1) {
		below, err := commands(binary, append(slices.Clone(path), match[1])...)
		if err != nil {
			return nil, err
		}
		lines = append(lines, below...)
	}
	return lines, nil
}

// section returns the paragraph of a command's help that has the title.
func section(help []byte, title string) string {
	_, rest, _ := strings.Cut(string(help), "\n"+title+":\n")
	text, _, _ := strings.Cut(rest, "\n\n")
	return text
}

// schema is the part of JSON Schema that `outfeed config-schema` uses to describe keys.
type schema struct {
	Type       any // a name, or a list of names
	Const      string
	Required   []string
	Properties map[string]*schema
	Items      *schema
	// Each kind of source or sink adds its config.
	AllOf []struct{ If, Then *schema }
}

// configKeys lists the configuration's keys with their types.
func configKeys(binary string) ([]string, error) {
	out, err := output(exec.Command(binary, "config-schema"))
	if err != nil {
		return nil, err
	}
	var root schema
	if err := json.Unmarshal(out, &root); err != nil {
		return nil, err
	}
	return root.lines("$"), nil
}

// UnmarshalJSON also reads the schemas true and false, which describe no keys.
func (s *schema) UnmarshalJSON(text []byte) error {
	type plain schema
	if text[0] != '{' {
		return nil
	}
	return json.Unmarshal(text, (*plain)(s))
}

func (s *schema) lines(key string) []string {
	line := key
	if names, ok := s.Type.([]any); ok {
		line += fmt.Sprint(" ", slices.DeleteFunc(names, func(name any) bool { return name == "null" })[0])
	} else if s.Type != nil {
		line += fmt.Sprint(" ", s.Type)
	}
	// On the object's line, because a new required key breaks the files that lack it.
	if len(s.Required) > 0 {
		line += ", requiring " + strings.Join(slices.Sorted(slices.Values(s.Required)), " ")
	}
	lines := []string{line}
	for name, property := range s.Properties {
		lines = append(lines, property.lines(key+"."+name)...)
	}
	if s.Items != nil {
		lines = append(lines, s.Items.lines(key+"[]")...)
	}
	for _, kind := range s.AllOf {
		lines = append(lines, kind.Then.lines(strings.TrimSuffix(key, "[]")+"["+kind.If.Properties["kind"].Const+"]")...)
	}
	return lines
}
