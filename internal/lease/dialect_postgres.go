package lease

import (
	"context"
	"strconv"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/internal/sqldb"
)

type postgres struct{}

func (postgres) remote() bool { return true }

func (postgres) readOnly(ctx context.Context, q sqldb.Querier) (on bool, err error) {
	err = q.QueryRowContext(ctx, `select current_setting('default_transaction_read_only')::boolean`).Scan(&on)
	return on, err
}

// A key-share lock holds up a delete, and not a renewal.
func (postgres) fence(row *gorm.DB, ttl time.Duration) *gorm.DB {
	return row.
		Select("set_config('idle_in_transaction_session_timeout', ?, true)", strconv.FormatInt(ttl.Milliseconds(), 10)).
		Clauses(clause.Locking{Strength: "KEY SHARE"})
}

// EXISTS would not evaluate what it selects.
func (postgres) holds(table clause.Table, name, holder string, ttl time.Duration) clause.Expr {
	return gorm.Expr("(select set_config('idle_in_transaction_session_timeout', ?, true) from ? where name = ? and holder = ? for key share) is not null",
		strconv.FormatInt(ttl.Milliseconds(), 10), table, name, holder)
}
