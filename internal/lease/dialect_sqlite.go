package lease

import (
	"context"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/internal/sqldb"
)

type sqlite struct{}

func (sqlite) remote() bool { return false }

func (sqlite) readOnly(context.Context, sqldb.Querier) (bool, error) { return false, nil }

// The transaction holds the one write lock.
func (sqlite) fence(row *gorm.DB, _ time.Duration) *gorm.DB { return row.Select("holder") }

func (sqlite) holds(table clause.Table, name, holder string, _ time.Duration) clause.Expr {
	return gorm.Expr("exists (select 1 from ? where name = ? and holder = ?)", table, name, holder)
}
