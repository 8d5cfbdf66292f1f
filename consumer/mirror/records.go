package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// The migrations describe the columns of these tables.
const (
	statesTable  = "outfeed.mirror_states"
	recordsTable = "outfeed.mirror_tables"
	stagedTable  = "outfeed.mirror_staged"
)

// mirrorState is how far a mirror of tracked types has come.
type mirrorState struct {
	Consumer  string `gorm:"primaryKey"`
	Filter    string
	Step      int64
	Cursor    string
	CutID     int64
	CutCursor string
	AsOf      int64
}

// filter is what a mirror copies. Its JSON form is stored.
type filter struct {
	Types   []string `json:"types,omitempty"`
	Tenants []string `json:"tenants,omitempty"`
}

func (f filter) String() string {
	text, _ := json.Marshal(f) // strings cannot fail
	return string(text)
}

// record is what a mirror knows of one type's table.
type record struct {
	Consumer    string `gorm:"primaryKey"`
	EntityType  string `gorm:"primaryKey"`
	TableSchema string
	Table       string `gorm:"column:table_name"`
	TableKey    string
	Named       bool
	Created     bool
	Shape       []byte
	Incoming    []byte
	Generation  string
	Token       string
	Filled      bool
	RowsFilled  int64
	Staged      bool
}

func (r *record) name() tableName { return tableName{r.TableSchema, r.Table} }

// active says that the producer is sending the type.
func (r *record) active() bool { return r.Generation != "" }

// replacing says that a fill is being staged, to replace all rows at the next cut.
func (r *record) replacing() bool { return len(r.Incoming) > 0 }

// suspend forgets all that has not reached the table.
func (r *record) suspend() {
	r.Generation = ""
	r.Incoming = nil
	r.Token = ""
	r.Filled = false
	r.RowsFilled = 0
	r.Staged = false
}

// shapeOf decodes a stored shape. One that is not set has no columns.
func shapeOf(stored []byte) (*pb.Table, error) {
	shape := new(pb.Table)
	return shape, proto.Unmarshal(stored, shape)
}

// loadState returns step 0 for a mirror that has stored nothing.
func (d database) loadState(ctx context.Context, q sqldb.Querier, name string) (mirrorState, error) {
	state := mirrorState{Consumer: name}
	err := d.Find(ctx, q, statesTable, func(db *gorm.DB) *gorm.DB { return db.Where("consumer = ?", name).Find(&state) })
	return state, err
}

// saveState returns ErrMoved unless the stored state is the step before.
func (d database) saveState(ctx context.Context, tx sqldb.Querier, state *mirrorState) error {
	changed, err := d.Change(ctx, tx, statesTable, func(db *gorm.DB) *gorm.DB {
		if state.Step == 1 {
			return db.Clauses(clause.OnConflict{DoNothing: true}).Create(state)
		}
		return db.Where("step = ?", state.Step-1).Select("*").Updates(state)
	})
	if err == nil && changed == 0 {
		return consumer.ErrMoved
	}
	return err
}

// findRecords returns those that have a value in a column, by type.
func (d database) findRecords(ctx context.Context, q sqldb.Querier, column, value string) (found []record, err error) {
	err = d.Find(ctx, q, recordsTable, func(db *gorm.DB) *gorm.DB {
		return db.Where(column+" = ?", value).Order("entity_type").Find(&found)
	})
	return found, err
}

// findRecord returns the zero value if there is none.
func (d database) findRecord(ctx context.Context, q sqldb.Querier, name, entityType string) (found record, err error) {
	err = d.Find(ctx, q, recordsTable, func(db *gorm.DB) *gorm.DB {
		return db.Where("consumer = ? and entity_type = ?", name, entityType).Find(&found)
	})
	return found, err
}

// Stored is a mirror that has copied tracked types into a database.
type Stored struct {
	// Consumer and Config are what it last ran with, as far as [Sink.Verify] needs them.
	Consumer consumer.Config
	Config   Config
}

// List returns the mirrors that have copied tracked types into db, by name. schema is [Config.Schema].
// The error is [consumer.ErrNoStore] if no consumer has run there.
func List(ctx context.Context, db *gorm.DB, schema string) ([]Stored, error) {
	d, err := newDatabase(db, schema)
	if err != nil {
		return nil, err
	}
	if _, err := consumer.AttachStore(ctx, db, schema); err != nil {
		return nil, err
	}
	var states []mirrorState
	err = d.Find(ctx, d.Pool, statesTable, func(db *gorm.DB) *gorm.DB { return db.Order("consumer").Find(&states) })
	if err != nil {
		return nil, fmt.Errorf("listing the mirrors: %w", err)
	}
	var all []Stored
	for _, state := range states {
		var f filter
		if err := json.Unmarshal([]byte(state.Filter), &f); err != nil {
			return nil, fmt.Errorf("reading the filter of mirror %q: %w", state.Consumer, err)
		}
		records, err := d.findRecords(ctx, d.Pool, "consumer", state.Consumer)
		if err != nil {
			return nil, err
		}
		stored := Stored{Consumer: consumer.Config{Name: state.Consumer, Types: f.Types, Tenants: f.Tenants}, Config: Config{Schema: schema}}
		for _, r := range records {
			if r.Named && r.active() {
				stored.Config.Type = r.EntityType
				stored.Config.Table = r.name().String()
			}
		}
		if len(records) > 0 { // Otherwise another mirror has taken its table.
			all = append(all, stored)
		}
	}
	return all, nil
}

func (d database) saveRecord(ctx context.Context, tx sqldb.Querier, r *record) error {
	_, err := d.Change(ctx, tx, recordsTable, func(db *gorm.DB) *gorm.DB { return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(r) })
	return err
}

func (d database) deleteRecord(ctx context.Context, tx sqldb.Querier, r *record) error {
	if err := (staging{d, r}).clear(ctx, tx); err != nil {
		return err
	}
	_, err := d.Change(ctx, tx, recordsTable, func(db *gorm.DB) *gorm.DB { return db.Delete(r) })
	return err
}

// staging is the pages of one type that wait for a cut. It is written in bulk, as SQL.
type staging struct {
	db database
	*record
}

func (s staging) add(ctx context.Context, tx sqldb.Querier, step int64, pages []*pb.Rows) error {
	for part, page := range pages {
		data, err := proto.Marshal(page)
		if err != nil {
			return err
		}
		const insert = `insert into ` + stagedTable + ` (consumer, entity_type, step, part, page) values ($1, $2, $3, $4, $5)`
		if _, err := tx.ExecContext(ctx, s.db.Q(insert), s.Consumer, s.EntityType, step, part, data); err != nil {
			return err
		}
	}
	return nil
}

const stagedOfType = ` from ` + stagedTable + ` where consumer = $1 and entity_type = $2`

func (s staging) clear(ctx context.Context, tx sqldb.Querier) error {
	_, err := tx.ExecContext(ctx, s.db.Q(`delete`+stagedOfType), s.Consumer, s.EntityType)
	return err
}

// pages is a sequence that can be read more than once. It ends after an error.
type pages iter.Seq2[*pb.Rows, error]

func pagesOf(all ...*pb.Rows) pages {
	return func(yield func(*pb.Rows, error) bool) {
		for _, page := range all {
			if !yield(page, nil) {
				return
			}
		}
	}
}

// before reads the staged pages one at a time, so that tx is free between them, and then goes on with fresh.
func (s staging) before(ctx context.Context, tx sqldb.Querier, fresh pages) pages {
	return func(yield func(*pb.Rows, error) bool) {
		type place struct{ step, part int64 }
		places, err := sqldb.All(ctx, tx, func(p *place) []any { return []any{&p.step, &p.part} },
			s.db.Q(`select step, part`+stagedOfType+` order by step, part`), s.Consumer, s.EntityType)
		for i := 0; err == nil && i < len(places); i++ {
			var page *pb.Rows
			page, err = s.page(ctx, tx, places[i].step, places[i].part)
			if err == nil && !yield(page, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, fmt.Errorf("reading staged rows: %w", err))
			return
		}
		fresh(yield)
	}
}

func (s staging) page(ctx context.Context, tx sqldb.Querier, step, part int64) (*pb.Rows, error) {
	var data []byte
	query := s.db.Q(`select page` + stagedOfType + ` and step = $3 and part = $4`)
	if err := tx.QueryRowContext(ctx, query, s.Consumer, s.EntityType, step, part).Scan(&data); err != nil {
		return nil, err
	}
	page := new(pb.Rows)
	return page, proto.Unmarshal(data, page)
}
