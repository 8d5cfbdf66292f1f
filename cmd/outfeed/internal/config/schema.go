package config

import (
	"fmt"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/internal/check"
)

// Schema returns the JSON Schema of a file that may use the given kinds.
func Schema(kinds []connector.Kind) (*jsonschema.Schema, error) {
	schema, err := infer(reflect.TypeFor[File]())
	if err != nil {
		return nil, err
	}
	schema.Schema = "https://json-schema.org/draft/2020-12/schema"
	schema.Title = "Outfeed configuration"
	if err := addKinds(schema.Properties["sources"].Items, kinds, connector.SourceRole); err != nil {
		return nil, err
	}
	return schema, addKinds(schema.Properties["sinks"].Items, kinds, connector.SinkRole)
}

// addKinds makes the schema of an entry's config depend on its kind.
func addKinds(entry *jsonschema.Schema, kinds []connector.Kind, role connector.Role) error {
	for _, k := range kinds {
		kind := k.Describe()
		if kind.Role != role {
			continue
		}
		config, err := infer(reflect.TypeOf(kind.Defaults))
		if err != nil {
			return fmt.Errorf("kind %s: %w", kind.Name, err)
		}
		then := &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"config": config}}
		if len(config.Required) > 0 {
			then.Required = []string{"config"}
		}
		entry.Properties["kind"].Enum = append(entry.Properties["kind"].Enum, kind.Name)
		entry.AllOf = append(entry.AllOf, &jsonschema.Schema{
			If:   &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"kind": {Const: new(any(kind.Name))}}},
			Then: then,
		})
	}
	return nil
}

func infer(t reflect.Type) (*jsonschema.Schema, error) {
	const reference = `\$\{(env|file):`
	orReference := func(kind string) *jsonschema.Schema {
		return &jsonschema.Schema{Types: []string{kind, "string"}, Pattern: reference}
	}
	return jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[bool]():                orReference("boolean"),
		reflect.TypeFor[int]():                 orReference("integer"),
		reflect.TypeFor[int64]():               orReference("integer"),
		reflect.TypeFor[float64]():             orReference("number"),
		reflect.TypeFor[time.Duration]():       {Type: "string", Pattern: `^([0-9.]+(ns|us|µs|ms|s|m|h))+$|` + reference},
		reflect.TypeFor[connector.Beginning](): {Type: "string", Pattern: `^(beginning|now)$|` + reference},
		reflect.TypeFor[check.OneOrMore]():     {Types: []string{"string", "array"}, Items: &jsonschema.Schema{Type: "string"}},
	}})
}
