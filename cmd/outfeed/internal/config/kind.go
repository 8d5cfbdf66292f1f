package config

import "reflect"

// Kinds are the sources and sinks that a program offers.
type Kinds struct {
	Sources []Kind
	Sinks   []Kind
}

// Kind describes the config mapping of one kind of source or sink.
type Kind struct {
	Name     string
	defaults reflect.Value
	validate func(entry any) error
}

// SourceKind describes a source whose config is a struct T, which follows the
// package's rules for sections. Keys that the file leaves out keep their values
// in defaults. validate may be nil; it is for what T's own Validate cannot see.
func SourceKind[T any](name string, defaults T, validate func(Source, T) error) Kind {
	return Kind{name, reflect.ValueOf(defaults), func(entry any) error {
		if source := entry.(Source); validate != nil {
			return validate(source, source.Config.(T))
		}
		return nil
	}}
}

// SinkKind is [SourceKind] for a sink. An error of validate may begin with a
// key of the config or of the sink, such as "table:" or "from.types:".
func SinkKind[T any](name string, defaults T, validate func(Sink, T) error) Kind {
	return Kind{name, reflect.ValueOf(defaults), func(entry any) error {
		if sink := entry.(Sink); validate != nil {
			return validate(sink, sink.Config.(T))
		}
		return nil
	}}
}

func names(kinds []Kind) []string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.Name
	}
	return names
}
