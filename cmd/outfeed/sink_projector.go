package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/mongotarget"
	"github.com/outfeed/outfeed/connector/projector/mssqltarget"
	"github.com/outfeed/outfeed/connector/projector/sqltarget"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dburl"
)

func init() {
	addConsumerKind(consumerKind[projectorConfig]{
		name:     "projector",
		defaults: projectorConfig{eventuousConfig: eventuousConfig{ConcurrencyLimit: 1, BatchSize: 500}},
		build: func(ctx context.Context, s *server, sink config.Sink, c projectorConfig) (consumer.Sink, func(), error) {
			target, closeTarget, err := c.openTarget(ctx, s, sink)
			if err != nil {
				return nil, nil, fmt.Errorf("target: %w", err)
			}
			conn, err := c.dial(s, sink)
			if err != nil {
				closeTarget()
				return nil, nil, err
			}
			p := projector.New(conn, target, projector.Config{Partitions: c.ConcurrencyLimit, MaxBatch: c.BatchSize, Timeout: c.Timeout, Logger: s.sinkLog(sink)})
			return p, func() { p.Close(); _ = conn.Close(); closeTarget() }, nil
		},
	})
}

type projectorConfig struct {
	eventuousConfig
	Target     string `json:"target" jsonschema:"The database: a postgres://, sqlserver://, mongodb:// or mongodb+srv:// URL, or the path of a SQLite file."`
	Collection string `json:"collection,omitempty" jsonschema:"The MongoDB collection. Required for MongoDB."`
}

var (
	// Unlike other URLs, MongoDB's can name several hosts.
	mongoURL = regexp.MustCompile(`^mongodb(?:\+srv)?://(?:[^/?#@\s]*@)?[^/?#@\s]+/([^/?#@\s]+)(?:\?\S*)?$`)
	// As in "Server=db;User Id=app", which would otherwise pass for the path of a SQLite file.
	dotNetConnectionString = regexp.MustCompile(`(?i)(^|;)\s*(server|host|data source|database|password)\s*=`)
)

func (c projectorConfig) onMongo() bool {
	return strings.HasPrefix(c.Target, "mongodb://") || strings.HasPrefix(c.Target, "mongodb+srv://")
}

func (c projectorConfig) onSQLServer() bool { return strings.HasPrefix(c.Target, "sqlserver://") }

func (c projectorConfig) Validate() error {
	errs := []error{c.eventuousConfig.Validate()}
	if err := c.checkTarget(); err != nil && c.Target != "" {
		errs = append(errs, fmt.Errorf("target: %w", err))
	}
	switch {
	case c.onMongo() && c.Collection == "":
		errs = append(errs, errors.New("collection: is required for MongoDB"))
	case !c.onMongo() && c.Collection != "":
		errs = append(errs, errors.New("collection: is only for a mongodb:// target"))
	case c.Collection == "outfeed_checkpoints", strings.HasPrefix(c.Collection, "system."), strings.ContainsAny(c.Collection, "$\x00"):
		errs = append(errs, errors.New("collection: cannot be outfeed_checkpoints, begin with system. or hold a $"))
	}
	return errors.Join(errs...)
}

// checkTarget withholds the drivers' errors, which may quote the password.
func (c projectorConfig) checkTarget() error {
	const want = "want a postgres://, sqlserver://, mongodb:// or mongodb+srv:// URL, or the path of a SQLite file"
	switch {
	case c.onMongo():
		// The driver would look up the name in a +srv URL.
		if !mongoURL.MatchString(c.Target) || strings.HasPrefix(c.Target, "mongodb:") && options.Client().ApplyURI(c.Target).Validate() != nil {
			return errors.New("want mongodb://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS, with the database, valid options and the password percent-encoded")
		}
	case c.onSQLServer():
		if _, err := mssql.NewConnector(c.Target); err != nil {
			return errors.New("want sqlserver://USER:PASSWORD@HOST:PORT?database=NAME, with valid options and the password percent-encoded")
		}
	case dburl.IsPostgres(c.Target):
		return dburl.Check(c.Target)
	case dotNetConnectionString.MatchString(c.Target):
		return errors.New("key=value connection strings are not supported: " + want)
	case dburl.Check(c.Target) != nil, strings.HasPrefix(c.Target, "mongodb:"), strings.HasPrefix(c.Target, "sqlserver:"):
		return errors.New(want)
	}
	return nil
}

func (c projectorConfig) openTarget(ctx context.Context, s *server, sink config.Sink) (_ projector.Target, release func(), _ error) {
	switch {
	case c.onMongo():
		database, err := url.PathUnescape(mongoURL.FindStringSubmatch(c.Target)[1])
		if err != nil {
			return nil, nil, err
		}
		client, err := mongotarget.Connect(ctx, c.Target)
		if err != nil {
			return nil, nil, err
		}
		return mongotarget.New(client.Database(database).Collection(c.Collection), s.sinkLog(sink)), func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = client.Disconnect(ctx)
		}, nil
	case c.onSQLServer():
		connector, err := mssql.NewConnector(c.Target)
		if err != nil {
			return nil, nil, err
		}
		db := sql.OpenDB(connector)
		return mssqltarget.New(db), func() { _ = db.Close() }, nil
	default:
		db, err := dburl.OpenPrimary(c.Target)
		if err != nil {
			return nil, nil, err
		}
		return sqltarget.New(db, s.config.Schema), func() { _ = dburl.Close(db) }, nil
	}
}
