// Package dbtest gives tests real databases, and removes them afterwards.
//
// Most tests want [Each], which runs on an empty database of each kind. Those
// that stop, crash or restore PostgreSQL take a cluster of their own from
// [StartServer]. Nothing here skips: what is missing fails the test.
package dbtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/testkit"
)

// PostgresURL returns the URL of a new, empty UTF8 database on the server in
// OUTFEED_TEST_POSTGRES. If that is unset it starts a server for the purpose,
// which is slower.
func PostgresURL(t testing.TB) string {
	t.Helper()
	server := os.Getenv("OUTFEED_TEST_POSTGRES")
	if server == "" {
		return StartServer(t).NewDatabase()
	}
	name := createDatabase(t, server)
	t.Cleanup(func() {
		if err := execute(server, "drop database if exists "+name+" with (force)"); err != nil {
			t.Errorf("drop the test's database: %v", err)
		}
	})
	return withDatabase(t, server, name)
}

// SQLitePath returns the path for a new SQLite database.
func SQLitePath(t testing.TB) string {
	t.Helper()
	return filepath.Join(t.TempDir(), "test.db")
}

// Open opens a URL or a path as the binary does, until the test ends.
func Open(t testing.TB, urlOrPath string) *gorm.DB {
	t.Helper()
	db, err := dburl.Open(urlOrPath)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dburl.Close(db) })
	return db
}

// Each runs test on an empty database of each kind, as the subtests "postgres"
// and "sqlite". PostgreSQL is opened as a typical host does, with pgx's cache
// of prepared statements.
func Each(t *testing.T, test func(t *testing.T, db *gorm.DB)) {
	t.Helper()
	EachURL(t, func(t *testing.T, target string) {
		if dburl.IsPostgres(target) {
			target = WithParam(t, target, "default_query_exec_mode", "cache_statement")
		}
		test(t, Open(t, target))
	})
}

// EachURL is [Each] for a test that opens the database itself.
func EachURL(t *testing.T, test func(t *testing.T, urlOrPath string)) {
	t.Helper()
	t.Run("postgres", func(t *testing.T) { test(t, PostgresURL(t)) })
	t.Run("sqlite", func(t *testing.T) { test(t, SQLitePath(t)) })
}

// Exec runs statements one by one, and fails the test at the first error.
func Exec(t testing.TB, db *gorm.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		// Not db.Exec, which would take a ? or an @ in the text for a parameter.
		if _, err := db.Statement.ConnPool.ExecContext(context.Background(), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

// WithParam returns a PostgreSQL URL with one parameter set.
func WithParam(t testing.TB, postgresURL, name, value string) string {
	t.Helper()
	u := parse(t, postgresURL)
	query := u.Query()
	query.Set(name, value)
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // libpq reads + as itself
	return u.String()
}

// Proxy puts a proxy in front of a PostgreSQL URL, and returns it with the URL
// that leads through it.
func Proxy(t testing.TB, postgresURL string) (*testkit.Proxy, string) {
	t.Helper()
	u := parse(t, postgresURL)
	proxy := testkit.NewProxy(t, u.Host)
	u.Host = proxy.Addr
	return proxy, u.String()
}

func createDatabase(t testing.TB, server string) (name string) {
	t.Helper()
	name = "outfeed_test_" + strings.ToLower(rand.Text()[:16])
	if err := execute(server, fmt.Sprintf("create database %s template template0 encoding 'UTF8'", name)); err != nil {
		t.Fatalf("create a database on %s: %v", dburl.Redact(server), err)
	}
	return name
}

func withDatabase(t testing.TB, server, name string) string {
	t.Helper()
	u := parse(t, server)
	u.Path = "/" + name
	return u.String()
}

func parse(t testing.TB, postgresURL string) *url.URL {
	t.Helper()
	u, err := url.Parse(postgresURL)
	if err != nil || !dburl.IsPostgres(postgresURL) {
		t.Fatalf("%s is not a postgres:// URL", dburl.Redact(postgresURL))
	}
	return u
}

// execute runs one statement on a connection of its own.
func execute(postgresURL, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, postgresURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
