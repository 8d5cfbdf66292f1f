package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// substitute replaces each ${scheme:name} in text with what resolve returns,
// and each $${ with ${. What it puts in is not looked at again.
func substitute(text string, resolve func(scheme, name string) (string, error)) (string, error) {
	var out strings.Builder
	var errs []error
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text, errors.Join(errs...)
		}
		if literal, escaped := strings.CutSuffix(before, "$"); escaped {
			out.WriteString(literal + "${")
			text = after
			continue
		}
		reference, rest, closed := strings.Cut(after, "}")
		scheme, name, _ := strings.Cut(reference, ":")
		if !closed || scheme != "env" && scheme != "file" || name == "" || strings.Contains(name, "${") {
			// The text is not quoted: it may be a secret that happens to hold ${.
			return "", errors.New("want ${env:NAME} or ${file:PATH}; write $${ for a literal ${")
		}
		value, err := resolve(scheme, name)
		errs = append(errs, err)
		out.WriteString(before + value)
		text = rest
	}
}

func lookup(scheme, name string) (string, error) {
	if scheme == "file" {
		text, err := readText(name)
		return strings.TrimRight(text, "\r\n"), err
	}
	if strings.ContainsAny(name, ":= ") {
		return "", errors.New("want ${env:NAME}, with no spaces and no default value")
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", fmt.Errorf("the environment variable %s is not set", name)
	}
	return value, nil
}
