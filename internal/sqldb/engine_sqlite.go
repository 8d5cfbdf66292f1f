package sqldb

import (
	"context"
	"log/slog"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

// SQLiteParameters are those to open a SQLite file with. Each driver ignores the spellings of the others:
// GORM's own, which uses cgo, reads no _pragma, and older pure Go ones read nothing else.
const SQLiteParameters = "?_txlock=immediate&_journal_mode=WAL&_synchronous=FULL&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"

// SQLite's primary result codes.
const (
	sqliteError     = 1
	sqliteBusy      = 5
	sqliteLocked    = 6
	sqliteNoMemory  = 7
	sqliteReadOnly  = 8
	sqliteInterrupt = 9
	sqliteIO        = 10
	sqliteCorrupt   = 11
	sqliteFull      = 13
	sqliteCantOpen  = 14
)

var sqliteTrouble = []int64{
	sqliteBusy, sqliteLocked, sqliteNoMemory, sqliteReadOnly, sqliteInterrupt, sqliteIO, sqliteCorrupt, sqliteFull, sqliteCantOpen,
}

var placeholder = regexp.MustCompile(`\$(\d+)`)

type sqlite struct{}

func (sqlite) drivenBy(driver string) bool { return strings.Contains(driver, "sqlite") }

func (sqlite) adapt(schema, query string) string {
	return placeholder.ReplaceAllString(strings.ReplaceAll(query, "outfeed.", schema+"_"), "?$1")
}

func (sqlite) qualify(schema, table string) string { return schema + "_" + table }

func (sqlite) placeholder(int) string { return "?" }

func (sqlite) time(t time.Time) any { return t.UnixMicro() }

func (sqlite) millis() string { return `cast((julianday('now') - 2440587.5) * 86400000 as integer)` }

func (sqlite) beginWrite() string { return "begin immediate" }

func (sqlite) beginSnapshot() string { return "begin" }

// refused includes the errors without a code: the driver is in this process, and turns down arguments itself.
func (sqlite) refused(err error) bool {
	return err != nil && !slices.Contains(sqliteTrouble, sqliteCode(err))
}

func (sqlite) checkEncoding(context.Context, DB) error { return nil }

func (sqlite) leaveStandby(context.Context, DB) {}

func (sqlite) checkJournal(ctx context.Context, d DB, log *slog.Logger) {
	var mode string
	err := d.Pool.QueryRowContext(ctx, `pragma journal_mode`).Scan(&mode)
	if err == nil && !strings.EqualFold(mode, "wal") {
		log.WarnContext(ctx, "SQLite is not in WAL mode, so the feed's reads and your writes block each other",
			"journal_mode", mode, "open_with", SQLiteParameters)
	}
}

// sqliteCode returns the primary result code of the first SQLite error in err's tree, or 0.
func sqliteCode(err error) int64 {
	if code := driverCode(err); code != 0 {
		return code & 0xff // the higher bits are the extended code's
	}
	switch wrapper := err.(type) { //nolint:errorlint // this is the walk that errors.As would make
	case interface{ Unwrap() error }:
		return sqliteCode(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			if code := sqliteCode(inner); code != 0 {
				return code
			}
		}
	}
	return 0
}

// driverCode reflects, since the host chooses the driver and the library links none. The pure Go drivers
// have a method Code, each with a type of its own, and the one with cgo has a field.
func driverCode(err error) int64 {
	value := reflect.Indirect(reflect.ValueOf(err))
	if !value.IsValid() || !strings.Contains(value.Type().PkgPath(), "sqlite") {
		return 0
	}
	code := value // an error can be its code
	method := reflect.ValueOf(err).MethodByName("Code")
	switch {
	case method.IsValid() && method.Type().NumIn() == 0 && method.Type().NumOut() == 1:
		code = method.Call(nil)[0]
	case value.Kind() == reflect.Struct:
		code = value.FieldByName("Code")
	}
	switch {
	case code.CanInt():
		return code.Int()
	case code.CanUint():
		return int64(code.Uint())
	}
	return 0
}
