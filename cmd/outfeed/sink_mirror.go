package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
)

type mirrorConfig struct {
	Table string `json:"table" jsonschema:"An existing table in database, by its exact, unquoted name. It is filled by column name."`
}

func init() {
	addConsumerKind(consumerKind[mirrorConfig]{
		name:     "mirror",
		validate: validateMirror,
		build: func(ctx context.Context, s *server, sink config.Sink, _ mirrorConfig) (consumer.Sink, func(), error) {
			if err := checkMirrorOwnsTable(ctx, s, sink); err != nil {
				return nil, nil, err
			}
			i := slices.IndexFunc(s.sinks, func(k *configuredSink) bool { return k.config.ID == sink.ID })
			return newMirror(s.config, s.db, s.sinks[i].conn, sink), nil, nil
		},
	})
}

func newMirror(file *config.File, db *gorm.DB, conn grpc.ClientConnInterface, sink config.Sink) *mirror.Sink {
	return mirror.New(db, conn, mirror.Config{Type: sink.From.Types[0], Table: sink.Config.(mirrorConfig).Table, Schema: file.Schema})
}

func validateMirror(sink config.Sink, c mirrorConfig) error {
	var problems []error
	refuse := func(refused bool, message string) {
		if refused {
			problems = append(problems, errors.New(message))
		}
	}
	refuse(c.Table == "", "table: name the table to fill")
	refuse(len(sink.From.Types) != 1, "from.types: a mirror copies exactly one entity type")
	refuse(len(sink.From.EventTypes) > 0, "from.event_types: a mirror needs every event of its type")
	refuse(sink.From.Start == config.StartNow, "from.start: a mirror needs every event of its type, from the beginning")
	refuse(sink.From.Service != "", "from.service: a mirror needs outfeed.v1.FeedService, which only Outfeed serves")
	refuse(len(sink.Rename) > 0, "rename: a mirror writes rows, and has no use for event names")
	return errors.Join(problems...)
}

// checkMirrorOwnsTable keeps two mirrors from removing each other's rows.
func checkMirrorOwnsTable(ctx context.Context, s *server, sink config.Sink) error {
	name := sink.Config.(mirrorConfig).Table
	for _, other := range s.config.Sinks {
		c, ok := other.Config.(mirrorConfig)
		if !ok || other.ID == sink.ID || !mayNameOneTable(name, c.Table) {
			continue
		}
		own, err := resolveTable(ctx, s, name)
		if err != nil {
			return err
		}
		if theirs, err := resolveTable(ctx, s, c.Table); err != nil {
			return err
		} else if theirs == own {
			return permanent(fmt.Errorf("sink %s mirrors into table %q too; give each mirror a table of its own", other.ID, c.Table))
		}
	}
	return nil
}

// mayNameOneTable spares the database a question for each pair of mirrors.
func mayNameOneTable(a, b string) bool {
	return a == b || strings.HasSuffix(a, "."+b) || strings.HasSuffix(b, "."+a)
}

// resolveTable returns one text for every name of a table. A name that no mirror could open stays as it is.
func resolveTable(ctx context.Context, s *server, name string) (string, error) {
	db, err := sqldb.New(s.db, s.config.Schema)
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
