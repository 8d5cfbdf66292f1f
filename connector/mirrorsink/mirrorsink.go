// Package mirrorsink runs a mirror under a [connector.Runner].
package mirrorsink

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// Kind is `kind: mirror`. It fills tables in the Runner's database, and takes the config's Type from the
// sink's filter and its Schema from the Runner.
var Kind = connector.SinkKind[mirror.Config]{
	Name:  "mirror",
	Check: checkSink,
	Open: func(ctx context.Context, env connector.SinkEnv, _ mirror.Config) (consumer.Sink, func(), error) {
		sink, err := New(ctx, env)
		return sink, nil, err
	},
}

// New returns the mirror that [Kind] would run, as for [mirror.Sink.Verify].
func New(ctx context.Context, env connector.SinkEnv) (*mirror.Sink, error) {
	c, ok := env.Sink.Config.(mirror.Config)
	if !ok {
		return nil, fmt.Errorf("sink %s is no mirror", env.Sink.ID)
	}
	if err := checkOwnsTable(ctx, env, c.Table); err != nil {
		return nil, err
	}
	c.Schema = env.Schema
	if c.Table != "" {
		c.Type = env.Sink.From.Types[0]
	}
	return mirror.New(env.DB, env.Conn, c), nil
}

func checkSink(sink connector.Sink, c mirror.Config) error {
	var problems []error
	refuse := func(refused bool, message string) {
		if refused {
			problems = append(problems, errors.New(message))
		}
	}
	refuse(c.Table != "" && len(sink.From.Types) != 1, "from.types: a mirror with a table copies exactly one entity type")
	refuse(len(sink.From.EventTypes) > 0, "from.event_types: a mirror needs every event of its type")
	refuse(len(sink.From.Changed) > 0, "from.changed: a mirror needs every event of its type")
	refuse(sink.From.Start == connector.StartNow, "from.start: a mirror needs every event of its type, from the beginning")
	refuse(sink.From.Service != "", "from.service: a mirror needs outfeed.v1.FeedService, which only Outfeed serves")
	refuse(len(sink.Rename) > 0, "rename: a mirror writes rows, and has no use for event names")
	return errors.Join(problems...)
}

// checkOwnsTable keeps two mirrors from removing each other's rows.
func checkOwnsTable(ctx context.Context, env connector.SinkEnv, name string) error {
	for _, other := range env.Sinks {
		c, ok := other.Config.(mirror.Config)
		if !ok || name == "" || other.ID == env.Sink.ID || !mayNameOneTable(name, c.Table) {
			continue
		}
		own, err := resolveTable(ctx, env, name)
		if err != nil {
			return err
		}
		theirs, err := resolveTable(ctx, env, c.Table)
		if err != nil {
			return err
		}
		if theirs == own {
			return consumer.Permanent(fmt.Errorf("sink %s mirrors into table %q too; give each mirror a table of its own", other.ID, c.Table))
		}
	}
	return nil
}

// mayNameOneTable spares the database a question for each pair of mirrors.
func mayNameOneTable(a, b string) bool {
	return a == b || strings.HasSuffix(a, "."+b) || strings.HasSuffix(b, "."+a)
}

// resolveTable returns one text for every name of a table. A name that no mirror could open stays as it is.
func resolveTable(ctx context.Context, env connector.SinkEnv, name string) (string, error) {
	db, err := sqldb.New(env.DB, env.Schema)
	if err != nil {
		return "", err
	}
	err = sqldb.WhileBusy(ctx, func() error {
		t, err := table.Describe(ctx, db.Pool, db.Dialect, table.Definition{Name: name})
		if err == nil {
			name = t.Quoted()
		}
		return err
	})
	if errors.Is(err, table.ErrInvalid) {
		return name, nil
	}
	return name, err
}
