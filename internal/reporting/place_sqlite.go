package reporting

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// FileSuffix, after the path of a SQLite database, names the file that holds its reports. They stay out of
// the database, where each write would fail the host's transactions that have read and not yet written.
const FileSuffix = "-outfeed-reports"

const createReports = `create table if not exists outfeed.reports (
	role text not null, owner text not null, name text not null, session text not null,
	report text not null, seen integer not null, expires integer not null,
	primary key (role, owner, name, session))`

// sqlite keeps reports in a file beside the database, unless that is in memory.
type sqlite struct{}

func (sqlite) write(ctx context.Context, host sqldb.DB, fn func(sqldb.DB) error) error {
	file, err := findFile(ctx, host)
	switch {
	case err != nil:
		return err
	case file.database == "":
		return fn(host)
	}
	return file.write(ctx, fn)
}

// The database itself has the reports of format 1.
func (sqlite) visit(ctx context.Context, host sqldb.DB, fn func(sqldb.DB) error) error {
	if err := fn(host); err != nil {
		return err
	}
	file, err := findFile(ctx, host)
	if err != nil || file.database == "" {
		return err
	}
	return file.visit(ctx, fn)
}

// reportsFile is the file beside a SQLite database.
type reportsFile struct {
	host     sqldb.DB
	database string // its path, or "" if it is in memory
	feed     int64
}

func findFile(ctx context.Context, host sqldb.DB) (reportsFile, error) {
	f := reportsFile{host: host}
	err := sqldb.WhileBusy(ctx, func() error {
		const query = `select file, coalesce((select id from outfeed.feed), 0) from pragma_database_list where name = 'main'`
		return host.Pool.QueryRowContext(ctx, host.Q(query)).Scan(&f.database, &f.feed)
	})
	return f, err
}

// open uses the host's driver, since the library links none. Each feed has a table of its own, so a
// database that was made anew inherits no readers. The caller closes the pool.
func (f reportsFile) open() sqldb.DB {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(f.database+FileSuffix), "/"), RawQuery: "mode=rw"}
	return sqldb.DB{
		Dialect: f.host.In(fmt.Sprintf("%s_%d", f.host.Schema, f.feed)),
		Pool:    sql.OpenDB(connector{f.host.Pool.Driver(), uri.String()}),
	}
}

// write lends fn the file, which it creates with the database's permissions if need be.
func (f reportsFile) write(ctx context.Context, fn func(sqldb.DB) error) error {
	info, err := os.Stat(f.database)
	if err != nil {
		return err
	}
	// Only a new file is opened here: closing one that SQLite has open would drop this process's locks on it.
	created, err := os.OpenFile(f.database+FileSuffix, os.O_CREATE|os.O_EXCL|os.O_WRONLY, info.Mode().Perm())
	if err == nil {
		err = created.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	db := f.open()
	defer func() { _ = db.Pool.Close() }()
	err = sqldb.WhileBusy(ctx, func() error {
		_, err := db.Pool.ExecContext(ctx, db.Q(createReports))
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", f.database+FileSuffix, err)
	}
	return fn(db)
}

// visit lends fn the file if it holds reports of this feed, and creates nothing.
func (f reportsFile) visit(ctx context.Context, fn func(sqldb.DB) error) error {
	if _, err := os.Stat(f.database + FileSuffix); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db := f.open()
	defer func() { _ = db.Pool.Close() }()
	var exists bool
	err := sqldb.WhileBusy(ctx, func() error {
		return db.Pool.QueryRowContext(ctx, db.Q(`select exists (select 1 from sqlite_master where name = 'outfeed.reports')`)).Scan(&exists)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", f.database+FileSuffix, err)
	}
	if !exists {
		return nil
	}
	return fn(db)
}

type connector struct {
	driver driver.Driver
	name   string
}

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.name) }

func (c connector) Driver() driver.Driver { return c.driver }
