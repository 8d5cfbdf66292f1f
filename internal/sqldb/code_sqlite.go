package sqldb

import (
	"errors"
	"reflect"
)

// Some of SQLite's primary result codes.
const (
	SQLiteTooBig     = 18
	SQLiteConstraint = 19
	SQLiteMismatch   = 20
)

// SQLiteCode returns the primary result code in an error from SQLite, or 0.
func SQLiteCode(err error) int {
	var coded interface{ Code() int }
	if errors.As(err, &coded) {
		return coded.Code() & 0xff
	}
	// The driver of gorm.io/driver/sqlite has the code in a field, and importing it would need cgo.
	for ; err != nil; err = errors.Unwrap(err) {
		value := reflect.ValueOf(err)
		if value.Type().PkgPath() == "github.com/mattn/go-sqlite3" && value.Kind() == reflect.Struct {
			return int(value.FieldByName("Code").Int())
		}
	}
	return 0
}
