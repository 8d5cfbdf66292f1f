package reference

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const introduction = "# Configuration\n\n" +
	"These are the keys of the YAML file that `outfeed serve --config` reads. Every section is optional, and a switch is off\n" +
	"unless its default says otherwise. [Operations](operations.md#the-configuration-file) has an example, how values are\n" +
	"written, and what a change does to a running server.\n"

const keyHeader = "| Key | Value | Meaning |\n|---|---|---|\n"

// clientTLS are the keys that everything has which connects to a server. The page describes them once.
var clientTLS = []string{"ca", "cert", "key", "server_name"}

// Configuration returns the page on the file that schema describes.
func Configuration(schema *jsonschema.Schema) string {
	var out, sections strings.Builder
	out.WriteString(notice + introduction + "\n" + keyHeader)
	for _, key := range schema.PropertyOrder {
		value := schema.Properties[key]
		entry := cmp.Or(value.Items, value)
		if entry.Properties == nil {
			writeKey(&out, schema, "", key)
			continue
		}
		fmt.Fprintf(&out, "| [`%s`](#%s) | %s | |\n", key, key, valueOf(value))
		fmt.Fprintf(&sections, "\n## `%s`\n\n%s\n\n%s", key, prose(value.Description), keyHeader)
		writeKeys(&sections, entry, "")
		for _, kind := range entry.AllOf {
			name := *kind.If.Properties["kind"].Const
			fmt.Fprintf(&sections, "\n### The `config` of a `%s` %s\n\n%s", name, strings.TrimSuffix(key, "s"), keyHeader)
			writeKeys(&sections, kind.Then.Properties["config"], "")
		}
	}
	out.WriteString(sections.String() + "\n## A client's TLS\n\n" + keyHeader)
	for _, key := range clientTLS {
		writeKey(&out, schema.Properties["sinks"].Items.Properties["from"], "", key)
	}
	return out.String()
}

// writeKeys writes a row for each key of a mapping, and for those under it.
func writeKeys(out *strings.Builder, mapping *jsonschema.Schema, prefix string) {
	isClient := mapping.Properties["server_name"] != nil
	for _, key := range mapping.PropertyOrder {
		if !isClient || !slices.Contains(clientTLS, key) {
			writeKey(out, mapping, prefix, key)
		}
	}
	if isClient {
		fmt.Fprintf(out, "| `%s` | text | [A client's TLS](#a-clients-tls). |\n", prefix+strings.Join(clientTLS, "`, `"+prefix))
	}
}

func writeKey(out *strings.Builder, mapping *jsonschema.Schema, prefix, key string) {
	value := mapping.Properties[key]
	kind := valueOf(value)
	if slices.Contains(mapping.Required, key) {
		kind += ", required"
	}
	fmt.Fprintf(out, "| `%s` | %s | %s |\n", prefix+key, kind, prose(value.Description))
	if value.Items != nil {
		writeKeys(out, value.Items, prefix+key+"[].")
	} else {
		writeKeys(out, value, prefix+key+".")
	}
}

// valueOf says what a key takes. Nearly all also take text, for a reference to a variable, so that comes last.
func valueOf(value *jsonschema.Schema) string {
	is := func(kind string) bool { return value.Type == kind || slices.Contains(value.Types, kind) }
	switch {
	case value.Enum != nil:
		var names []string
		for _, name := range value.Enum {
			names = append(names, code(fmt.Sprint(name)))
		}
		return strings.Join(names, " or ")
	case is("boolean"):
		return "switch"
	case is("integer"), is("number"):
		return "number"
	case is("array") && is("string"):
		return "text or list"
	case is("array"):
		return "list"
	case strings.Contains(value.Pattern, "|ms|"):
		return "duration"
	case is("string"):
		return "text"
	}
	return "mapping"
}
