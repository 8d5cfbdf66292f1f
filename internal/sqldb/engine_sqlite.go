package sqldb

import (
	"reflect"
	"slices"
	"strings"
	"time"
)

type sqliteEngine struct{}

func (sqliteEngine) qualify(schema, table string) string { return schema + "_" + table }

func (sqliteEngine) placeholder(int) string { return "?" }

func (sqliteEngine) time(t time.Time) any { return t.UnixMicro() }

func (sqliteEngine) millis() string {
	return `cast((julianday('now') - 2440587.5) * 86400000 as integer)`
}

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

// An error without a code, such as an argument that the driver cannot bind, is a refusal too.
func (sqliteEngine) refused(err error) bool {
	return err != nil && !slices.Contains(sqliteTrouble, sqliteCode(err))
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
