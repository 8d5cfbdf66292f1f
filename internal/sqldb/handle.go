package sqldb

import (
	"database/sql"
	"errors"
	"fmt"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// Handle returns a GORM handle on a host's pool. It builds and runs plain statements, and cannot migrate.
func Handle(pool *sql.DB) (*gorm.DB, error) {
	if pool == nil {
		return nil, errors.New("the database is nil")
	}
	driver := reflect.Indirect(reflect.ValueOf(pool.Driver())).Type().PkgPath()
	for name, e := range engines {
		if e.drivenBy(driver) {
			return gorm.Open(dialector{name, e}, &gorm.Config{ConnPool: pool, Logger: logger.Discard, DisableAutomaticPing: true})
		}
	}
	return nil, fmt.Errorf("the driver is %T; Outfeed needs pgx's stdlib, unwrapped, or one for SQLite", pool.Driver())
}
