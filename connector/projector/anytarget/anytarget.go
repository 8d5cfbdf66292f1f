// Package anytarget opens a projector's target by its URL. It links the drivers of PostgreSQL, SQLite,
// SQL Server and MongoDB.
package anytarget

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/mongotarget"
	"github.com/outfeed/outfeed/connector/projector/mssqltarget"
	"github.com/outfeed/outfeed/connector/projector/sqltarget"
	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/dburl"
)

// ByURL is the [projector.Targets] of `outfeed serve`.
type ByURL struct{}

var (
	// Unlike other URLs, MongoDB's can name several hosts.
	mongoURL = regexp.MustCompile(`^mongodb(?:\+srv)?://(?:[^/?#@\s]*@)?[^/?#@\s]+/([^/?#@\s]+)(?:\?\S*)?$`)
	// As in "Server=db;User Id=app", which would otherwise pass for the path of a SQLite file.
	dotNetConnectionString = regexp.MustCompile(`(?i)(^|;)\s*(server|host|data source|database|password)\s*=`)
)

func onMongo(c projector.Config) bool {
	return strings.HasPrefix(c.Target, "mongodb://") || strings.HasPrefix(c.Target, "mongodb+srv://")
}

func onSQLServer(c projector.Config) bool { return strings.HasPrefix(c.Target, "sqlserver://") }

// Check implements [projector.Targets].
func (ByURL) Check(c projector.Config) error {
	errs := []error{check.Under("target", checkTarget(c))}
	switch {
	case onMongo(c) && c.Collection == "":
		errs = append(errs, errors.New("collection: is required for MongoDB"))
	case !onMongo(c) && c.Collection != "":
		errs = append(errs, errors.New("collection: is only for a mongodb:// target"))
	case c.Collection == "outfeed_checkpoints", strings.HasPrefix(c.Collection, "system."), strings.ContainsAny(c.Collection, "$\x00"):
		errs = append(errs, errors.New("collection: cannot be outfeed_checkpoints, begin with system. or hold a $"))
	}
	return errors.Join(errs...)
}

// checkTarget withholds the drivers' errors, which may quote the password.
func checkTarget(c projector.Config) error {
	const want = "want a postgres://, sqlserver://, mongodb:// or mongodb+srv:// URL, or the path of a SQLite file"
	switch {
	case onMongo(c):
		// The driver would look up the name in a +srv URL.
		if !mongoURL.MatchString(c.Target) || strings.HasPrefix(c.Target, "mongodb:") && options.Client().ApplyURI(c.Target).Validate() != nil {
			return errors.New("want mongodb://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS, with the database, valid options and the password percent-encoded")
		}
	case onSQLServer(c):
		if _, err := mssql.NewConnector(c.Target); err != nil {
			return errors.New("want sqlserver://USER:PASSWORD@HOST:PORT?database=NAME, with valid options and the password percent-encoded")
		}
	case dburl.IsPostgres(c.Target):
		return dburl.Check(c.Target)
	case dotNetConnectionString.MatchString(c.Target):
		return errors.New("key=value connection strings are not supported: " + want)
	case c.Target == "", dburl.Check(c.Target) != nil, strings.HasPrefix(c.Target, "mongodb:"), strings.HasPrefix(c.Target, "sqlserver:"):
		return errors.New(want)
	}
	return nil
}

// Open implements [projector.Targets].
func (ByURL) Open(ctx context.Context, env connector.SinkEnv, c projector.Config) (_ projector.Target, release func(), _ error) {
	switch {
	case onMongo(c):
		database, err := url.PathUnescape(mongoURL.FindStringSubmatch(c.Target)[1])
		if err != nil {
			return nil, nil, err
		}
		client, err := mongotarget.Connect(ctx, c.Target)
		if err != nil {
			return nil, nil, err
		}
		return mongotarget.New(client.Database(database).Collection(c.Collection), env.Logger), func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = client.Disconnect(ctx)
		}, nil
	case onSQLServer(c):
		server, err := mssql.NewConnector(c.Target)
		if err != nil {
			return nil, nil, err
		}
		db := sql.OpenDB(server)
		return mssqltarget.New(db), func() { _ = db.Close() }, nil
	default:
		db, err := dburl.OpenPrimary(c.Target)
		if err != nil {
			return nil, nil, err
		}
		return sqltarget.New(db, env.Schema), func() { _ = dburl.Close(db) }, nil
	}
}
