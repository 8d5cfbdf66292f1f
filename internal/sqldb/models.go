package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/schema"
)

// The bookkeeping tables are GORM models. Their statements go through a GORM of Outfeed's own, which
// borrows only connections from the host: none of its naming, logging, callbacks or plugins apply.

// Statement completes a GORM statement whose table is set, with a call such as Find, Create or Updates.
type Statement func(table *gorm.DB) *gorm.DB

// Execer is a pool, a connection or a transaction, for statements that return no rows.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Find runs a query on a table, which is named as in "outfeed.checkpoints". It waits while SQLite is busy.
func (d Dialect) Find(ctx context.Context, q Querier, table string, query Statement) error {
	return WhileBusy(ctx, func() error {
		db := d.models().Session(&gorm.Session{Context: ctx}).Table(d.Table(table).Name)
		db.Statement.ConnPool = borrowed{q}
		return query(db).Error
	})
}

// Change runs one statement on a table, and counts the rows that it changed. It waits while SQLite is
// busy. It opens no transaction, so that a process that is paused midway holds no lock.
func (d Dialect) Change(ctx context.Context, tx Execer, table string, change Statement) (rows int64, err error) {
	built := change(d.models().Session(&gorm.Session{DryRun: true}).Table(d.Table(table).Name))
	if built.Error != nil {
		return 0, built.Error
	}
	if prepared, ok := tx.(*gorm.PreparedStmtTX); ok { // the host's PrepareStmt
		tx = prepared.Tx
	}
	err = WhileBusy(ctx, func() error {
		result, err := tx.ExecContext(ctx, built.Statement.SQL.String(), built.Statement.Vars...)
		if err == nil {
			rows, err = result.RowsAffected()
		}
		return err
	})
	return rows, err
}

// Table is a table such as "outfeed.checkpoints", as an argument of a Statement.
func (d Dialect) Table(name string) clause.Table {
	bare, ours := strings.CutPrefix(name, DefaultSchema+".")
	if ours {
		name = engines[d.Name()].qualify(d.Schema, bare)
	}
	return clause.Table{Name: name}
}

// Upsert is the clause that gives a row whose key is taken the new values of some columns.
func Upsert(key []string, columns ...string) clause.OnConflict {
	conflict := clause.OnConflict{DoUpdates: clause.AssignmentColumns(columns)}
	for _, name := range key {
		conflict.Columns = append(conflict.Columns, clause.Column{Name: name})
	}
	return conflict
}

// Time is a column that holds a time to the microsecond, in the way that suits its database.
type Time time.Time

// GormDataType tells GORM that this is a column and not a relation.
func (Time) GormDataType() string { return "microseconds" }

// GormValue implements [gorm.Valuer].
func (t Time) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	return gorm.Expr("?", engines[db.Name()].time(time.Time(t)))
}

// Scan implements [sql.Scanner].
func (t *Time) Scan(value any) error {
	switch v := value.(type) {
	case time.Time:
		*t = Time(v.UTC())
	case int64:
		*t = Time(time.UnixMicro(v).UTC())
	default:
		return fmt.Errorf("%v is not a time", value)
	}
	return nil
}

// FromNow is a time by the database's clock, for writing to or comparing with a column of Unix milliseconds.
type FromNow time.Duration

// Now is the database's time. It stands still during a statement.
const Now FromNow = 0

// GormValue implements [gorm.Valuer].
func (f FromNow) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	return gorm.Expr(fmt.Sprintf("(%s + %d)", engines[db.Name()].millis(), time.Duration(f).Milliseconds()))
}

// handles has a GORM for each engine. They hold no connection, and cache only how models are laid out.
var handles = sync.OnceValue(func() map[string]*gorm.DB {
	all := map[string]*gorm.DB{}
	for name, e := range engines {
		config := &gorm.Config{Logger: logger.Discard, SkipDefaultTransaction: true, DisableAutomaticPing: true}
		all[name], _ = gorm.Open(dialector{name, e}, config) // only Initialize could fail
	}
	return all
})

func (d Dialect) models() *gorm.DB { return handles()[d.Name()] }

// dialector is all that GORM needs to build statements. The drivers' own would link SQLite into every host.
type dialector struct {
	name   string
	engine engine
}

func (d dialector) Name() string { return d.name }

func (dialector) Initialize(db *gorm.DB) error {
	callbacks.RegisterDefaultCallbacks(db, &callbacks.Config{})
	return nil
}

func (d dialector) BindVarTo(w clause.Writer, statement *gorm.Statement, _ any) {
	_, _ = w.WriteString(d.engine.placeholder(len(statement.Vars)))
}

func (dialector) QuoteTo(w clause.Writer, name string) {
	_, _ = w.WriteString(strings.ReplaceAll(Quote(name), ".", `"."`))
}

func (dialector) Explain(query string, _ ...any) string { return query }

// The tables come from migrations, so these three are never needed.
func (dialector) Migrator(*gorm.DB) gorm.Migrator { return nil }

func (dialector) DataTypeOf(*schema.Field) string { return "" }

func (dialector) DefaultValueOf(*schema.Field) clause.Expression { return gorm.Expr("default") }

// borrowed is a connection as GORM wants it.
type borrowed struct{ Querier }

func (borrowed) PrepareContext(context.Context, string) (*sql.Stmt, error) {
	return nil, errors.New("a prepared statement would not survive PgBouncer")
}
