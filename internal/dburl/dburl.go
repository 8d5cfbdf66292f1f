// Package dburl opens the database that a user names with one string: a
// postgres:// URL, or the path of a SQLite file.
package dburl

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/libtnb/sqlite"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// PoolSize is the most connections that an opened database holds.
const PoolSize = 16

const (
	connectTimeout = 5 * time.Second
	host           = `(?:\[[^\]@/?#\s]+\]|[^:,@/?#\s]*)(?::\d*)?`
)

var (
	scheme     = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.:-]+)://`)
	keywordDSN = regexp.MustCompile(`(^|\s)(host|user|dbname|password)\s*=`)
	// postgresURL is libpq's form, which net/url does not read: it may have several
	// hosts, or a socket's folder. An unescaped character that would move part of a
	// password into the host or the name, and so into messages, does not match.
	postgresURL = regexp.MustCompile(`^(?P<scheme>\w+://)(?:(?P<user>[^:@/?#\s]*)(?P<password>:[^@/?#\s]*)?@)?` +
		`(?P<place>` + host + `(?:,` + host + `)*(?:/[^@?#\s]*)?)(?:\?[^@#]*)?$`)
)

// IsPostgres reports whether target is a PostgreSQL URL.
func IsPostgres(target string) bool {
	return strings.HasPrefix(target, "postgres://") || strings.HasPrefix(target, "postgresql://")
}

// Check reports what is wrong with target, without touching a network or a
// file. Its errors hold no part of target but the scheme and the name of a parameter.
//
// What looks like a mistyped URL is refused rather than taken for a path, which
// would serve an empty feed from a file named after the password.
func Check(target string) error {
	const want = "want a postgres:// URL or the path of a SQLite file"
	trimmed := strings.ToLower(strings.Trim(target, " \t\r\n\"'"))
	switch {
	case trimmed == "":
		return errors.New("the database is empty: " + want)
	case strings.TrimSpace(target) != target:
		return errors.New("the database begins or ends with white space")
	case IsPostgres(target):
		if _, err := url.PathUnescape(target); err != nil || !postgresURL.MatchString(target) {
			return errors.New("the database URL is malformed: want postgres://USER:PASSWORD@HOST:PORT/NAME, " +
				"with any of / ? # % @ and spaces in its parts percent-encoded")
		}
		return checkParameters(target)
	case strings.HasPrefix(trimmed, "postgres:"), strings.HasPrefix(trimmed, "postgresql:"):
		return errors.New("a PostgreSQL URL begins with postgres://, in lower case and without quotes")
	case scheme.MatchString(target):
		return fmt.Errorf("%s:// is not supported: %s", scheme.FindStringSubmatch(target)[1], want)
	case keywordDSN.MatchString(target):
		return errors.New("key=value connection strings are not supported: " + want)
	case target == ":memory:", strings.HasPrefix(trimmed, "file:"), strings.HasPrefix(trimmed, "sqlite:"):
		return errors.New("name a SQLite database by the plain path of its file")
	case strings.Contains(target, "://"), hasCredentials(target):
		return errors.New("the database looks like a URL with a broken or missing scheme: " + want)
	}
	return nil
}

func hasCredentials(target string) bool {
	user, _, found := strings.Cut(target, "@")
	return found && strings.Contains(user, ":") && !filepath.IsAbs(target)
}

// Open returns a pool for target, which the caller closes with [Close].
//
// For PostgreSQL it does not connect, so it succeeds while the server is down.
// For SQLite it creates the file if there is none. No error shows a password.
func Open(target string) (*gorm.DB, error) { return openPool(target, nil) }

// OpenPrimary is [Open] for a pool that is written to for long. It makes no connection to a standby.
func OpenPrimary(target string) (*gorm.DB, error) { return openPool(target, sqldb.RefuseStandby) }

func openPool(target string, validate pgconn.ValidateConnectFunc) (*gorm.DB, error) {
	if err := Check(target); err != nil {
		return nil, err
	}
	open := sqliteDialector
	if IsPostgres(target) {
		open = func(target string) (gorm.Dialector, error) { return postgresDialector(target, validate) }
	}
	dialector, err := open(target)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", Redact(target), err)
	}
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard, DisableAutomaticPing: true})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", Redact(target), err)
	}
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	bound(pool)
	return db, nil
}

// Close closes a pool that [Open] returned.
func Close(db *gorm.DB) error {
	pool, err := db.DB()
	if err != nil {
		return err
	}
	return pool.Close()
}

func bound(pool *sql.DB) {
	pool.SetMaxOpenConns(PoolSize)
	pool.SetMaxIdleConns(PoolSize)
	pool.SetConnMaxIdleTime(5 * time.Minute)
}

func postgresDialector(target string, validate pgconn.ValidateConnectFunc) (gorm.Dialector, error) {
	config, err := pgx.ParseConfig(target)
	if err != nil {
		// pgx quotes the URL between backticks, hiding only some forms of password.
		reason := err.Error()
		if i := strings.LastIndex(reason, "`: "); i >= 0 {
			reason = reason[i+len("`: "):]
		}
		return nil, errors.New(reason)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if err := applyLibpqOptions(&config.Config); err != nil {
		return nil, err
	}
	// Named prepared statements do not survive PgBouncer's transaction mode.
	if !strings.Contains(target, "default_query_exec_mode=") {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "outfeed"
	}
	config.RuntimeParams["client_encoding"] = "UTF8" // whatever the database's or the role's default
	if config.ValidateConnect == nil {               // else the URL has target_session_attrs
		config.ValidateConnect = validate
	}
	return postgres.New(postgres.Config{Conn: stdlib.OpenDB(*config)}), nil
}

func sqliteDialector(path string) (gorm.Dialector, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite says only "unable to open database file".
	if _, err := os.Stat(filepath.Dir(abs)); err != nil {
		return nil, err
	}
	// As a URI, so that a ? or # in the path stays part of the name.
	dsn := url.URL{
		Scheme: "file",
		Path:   "/" + strings.TrimPrefix(filepath.ToSlash(abs), "/"),
		RawQuery: url.Values{
			"_pragma": {"busy_timeout(30000)", "foreign_keys(1)", "journal_mode(WAL)", "synchronous(FULL)"},
			"_txlock": {"immediate"},
		}.Encode(),
	}
	return sqlite.Open(dsn.String()), nil
}

// Redact returns target in a form that is safe to log: a URL loses its password
// and its parameters, and what [Check] refuses is not shown at all.
func Redact(target string) string {
	if Check(target) != nil {
		return "(invalid database)"
	}
	if !IsPostgres(target) {
		return target
	}
	shown := "${scheme}${place}"
	if parts := postgresURL.FindStringSubmatch(target); parts[postgresURL.SubexpIndex("password")] != "" {
		shown = "${scheme}${user}:xxxxx@${place}"
	} else if parts[postgresURL.SubexpIndex("user")] != "" {
		shown = "${scheme}${user}@${place}"
	}
	return postgresURL.ReplaceAllString(target, shown)
}
