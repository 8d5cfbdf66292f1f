package connector

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"strings"

	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/check"
)

// Kind is a [SourceKind] or a [SinkKind].
//
// Its config is a struct. In a configuration file a field's json tag is its key, which is required
// without omitempty, and its jsonschema tag describes it. A method Validate() error, if there is one, is
// called before Check. Neither touches a network or quotes a secret, and their errors begin with the key
// at fault, as in "table: is empty". Join several with [errors.Join].
type Kind interface {
	// Describe is for a program that reads connectors from a file.
	Describe() Description
}

// SinkKind is a kind of sink whose config is a T.
type SinkKind[T any] struct {
	// Name is what [Sink.Kind] refers to.
	Name string
	// Defaults holds the values of the fields that a sink's config leaves out.
	Defaults T
	// Check, if set, validates what T's own Validate cannot see.
	Check func(Sink, T) error
	// Shardable allows [Sink.Shards]. The sink keeps its checkpoint in a [consumer.Store], and takes the
	// batches of several shards at once.
	Shardable bool
	// Open makes a new sink: on every replica, also one that stands by, and for each replay or rewind, so
	// several can be open at once. It may connect, and its error is retried. release may be nil.
	Open func(ctx context.Context, env SinkEnv, config T) (sink consumer.Sink, release func(), err error)
}

// SinkEnv is what a sink is opened with.
type SinkEnv struct {
	Sink Sink
	// Conn leads to the feed that the sink reads.
	Conn grpc.ClientConnInterface
	// DB and Schema are the Runner's.
	DB     *gorm.DB
	Schema string
	Logger *slog.Logger
	// Sinks lists all of the Runner's sinks, this one included. Do not change it.
	Sinks []Sink
}

// SourceKind is a kind of source whose config is a T.
type SourceKind[T any] struct {
	// Name is what [Source.Kind] refers to.
	Name string
	// Defaults holds the values of the fields that a source's config leaves out.
	Defaults T
	// Check, if set, validates what T's own Validate cannot see.
	Check func(Source, T) error
	// Prepare binds listeners and reads local files. It is called until it succeeds, and ctx covers only
	// that call. Whatever depends on another system belongs in the task. release may be nil.
	Prepare func(ctx context.Context, env SourceEnv, config T) (task Task, release func(), err error)
}

// SourceEnv is what a source is prepared with.
type SourceEnv struct {
	ID     string
	Feed   *feed.Feed
	Logger *slog.Logger
	// Health is for a task that retries by itself. Call it with each failure, and with nil once it works again.
	Health func(error)
}

// Task is a source's work, which runs on every replica until ctx ends. If it returns nil it is finished.
// If it fails or panics it is run again after a pause, unless its error is [consumer.Permanent].
type Task func(ctx context.Context) error

// Role tells sources from sinks.
type Role string

// The roles.
const (
	SourceRole Role = "source"
	SinkRole   Role = "sink"
)

// Description is a kind without its type parameter.
type Description struct {
	Name string
	Role Role
	// Defaults is a value of the kind's config type.
	Defaults any
	// CheckSource or CheckSink, by Role, calls the kind's Check. The entry's Config has the type of Defaults.
	CheckSource func(Source) error
	CheckSink   func(Sink) error

	prepare func(context.Context, SourceEnv, Source) (Task, func(), error)
	open    func(context.Context, SinkEnv) (consumer.Sink, func(), error)
}

// Describe implements [Kind].
func (k SinkKind[T]) Describe() Description {
	d := Description{Name: k.Name, Role: SinkRole, Defaults: k.Defaults}
	d.CheckSink = func(s Sink) error {
		if s.Shards > 1 && !k.Shardable {
			return fmt.Errorf("shards: a sink of kind %s cannot be split", k.Name)
		}
		if k.Check == nil {
			return nil
		}
		return k.Check(s, s.Config.(T))
	}
	if k.Open != nil {
		d.open = func(ctx context.Context, env SinkEnv) (consumer.Sink, func(), error) {
			return k.Open(ctx, env, env.Sink.Config.(T))
		}
	}
	return d
}

// Describe implements [Kind].
func (k SourceKind[T]) Describe() Description {
	d := Description{Name: k.Name, Role: SourceRole, Defaults: k.Defaults}
	d.CheckSource = func(s Source) error {
		if k.Check == nil {
			return nil
		}
		return k.Check(s, s.Config.(T))
	}
	if k.Prepare != nil {
		d.prepare = func(ctx context.Context, env SourceEnv, s Source) (Task, func(), error) {
			return k.Prepare(ctx, env, s.Config.(T))
		}
	}
	return d
}

// FindKind returns the kind with a role and a name. Its error lists those that there are.
func FindKind(kinds []Kind, role Role, name string) (Description, error) {
	var known []string
	for _, kind := range kinds {
		d := kind.Describe()
		if d.Role != role {
			continue
		}
		if d.Name == name {
			return d, nil
		}
		known = append(known, d.Name)
	}
	return Description{}, fmt.Errorf("unknown kind %q; the kinds are %s", name, cmp.Or(strings.Join(known, ", "), "none"))
}

// checkKinds refuses a list in which one kind would hide another.
func checkKinds(kinds []Kind) error {
	seen := map[[2]string]bool{}
	for i, kind := range kinds {
		if kind == nil {
			return fmt.Errorf("entry %d of Kinds is nil", i)
		}
		d := kind.Describe()
		key := [2]string{string(d.Role), d.Name}
		if seen[key] {
			return fmt.Errorf("entry %d of Kinds: another kind of %s is named %q", i, d.Role, d.Name)
		}
		seen[key] = true
	}
	return nil
}

// complete gives a config's zero fields their defaults, and validates it.
func (d Description) complete(config any) (any, error) {
	if d.open == nil && d.prepare == nil {
		return nil, fmt.Errorf("kind: %q has no Open or Prepare", d.Name)
	}
	defaults := reflect.ValueOf(d.Defaults)
	if defaults.Kind() != reflect.Struct {
		return nil, fmt.Errorf("kind: the config of %q is a %T, and not a struct", d.Name, d.Defaults)
	}
	if config == nil {
		config = d.Defaults
	}
	if reflect.TypeOf(config) != defaults.Type() {
		return nil, fmt.Errorf("config: is a %T, and kind %s takes a %T", config, d.Name, d.Defaults)
	}
	whole := reflect.New(defaults.Type())
	whole.Elem().Set(reflect.ValueOf(config))
	for i := range defaults.NumField() {
		field := whole.Elem().Field(i)
		if field.CanSet() && field.IsZero() {
			field.Set(defaults.Field(i))
		}
	}
	var err error
	if validator, ok := whole.Interface().(interface{ Validate() error }); ok {
		err = check.Failures(validator.Validate())
	}
	return whole.Elem().Interface(), err
}
