package config

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

func TestSubstitutedTextIsTakenAsItIs(t *testing.T) {
	t.Setenv("A", "a")
	t.Setenv("TRICKY", "x: [1, \"y\"] # ${env:A} $${\nschema: z")
	for text, want := range map[string]string{
		"${env:A}-${env:A}": "a-a",
		"$${env:A} $5 $$ }": "${env:A} $5 $$ }",
		"${env:TRICKY}":     "x: [1, \"y\"] # ${env:A} $${\nschema: z",
		"${file:" + testkit.WriteFile(t, "unix", "s3\n") + "}":            "s3",
		"${file:" + testkit.WriteFile(t, "windows", "\uFEFFs3\r\n") + "}": "s3",
		"${file:" + testkit.WriteFile(t, "lines", " a\nb \n") + "}":       " a\nb ",
	} {
		if file, problems := load(t, "name: "+text); problems != "" || file.Name != want || file.Schema != "" {
			t.Errorf("%s: got %+v, want %q\n%s", text, file, want, problems)
		}
	}
}

func FuzzSubstitute(f *testing.F) {
	for _, seed := range []string{"", "$", "${", "$${", "$$${env:A}", "${}", "${env:}", "${env:A}${file:b}", "${env:${env:A}}", "\xff${env:A"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		resolve := func(string, string) (string, error) { return text, nil }
		_, _ = substitute(text, resolve)
		if got, err := substitute(strings.ReplaceAll(text, "${", "$${"), resolve); err != nil || got != text {
			t.Errorf("escaped, %q became %q, %v", text, got, err)
		}
		if got, err := substitute("<${env:A}>", resolve); err != nil || got != "<"+text+">" {
			t.Errorf("as a value, %q became %q, %v", text, got, err)
		}
	})
}

// FuzzLoad checks that any file ends in a configuration or in a message.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{full(f), "a: &a [*a]", "? [a]\n: b", "<<: [1]", "- ", "name: !!str", "&a", "grpc: {<<: {bind}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Keeps the fuzzer from reading files.
		text = strings.ReplaceAll(strings.ReplaceAll(text, `\`, ""), "file", "env")
		if file, problems := load(t, text); file == nil && problems == "" {
			t.Error("refused without a message")
		}
	})
}
