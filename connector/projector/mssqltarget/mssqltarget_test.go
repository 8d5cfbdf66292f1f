package mssqltarget_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/mssqltarget"
	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/feedkit"
)

// session stands in for a server in two respects: it follows XACT_ABORT, and counts the results that are
// closed before their end, for each of which Microsoft's driver can send an attention.
type session struct {
	driver.Conn
	xactAbort  bool
	attentions int
}

func (s *session) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (s *session) Driver() driver.Driver                        { return nil }
func (s *session) Begin() (driver.Tx, error)                    { return s, nil }
func (s *session) Commit() error                                { return nil }
func (s *session) Rollback() error                              { return nil }
func (s *session) Close() error                                 { return nil }

func (s *session) ExecContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Result, error) {
	if strings.Contains(query, "xact_abort") {
		s.xactAbort = strings.Contains(query, "xact_abort on")
	}
	if s.xactAbort && strings.Contains(query, "begin catch") {
		return nil, errors.New("uncommittable transaction")
	}
	return driver.ResultNoRows, nil
}

func (s *session) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	_, err := s.ExecContext(ctx, query, args)
	if strings.Contains(query, "@@") {
		return &result{session: s, row: []driver.Value{int64(2)}}, err
	}
	return &result{session: s, row: []driver.Value{int64(7), "c"}}, err
}

type result struct {
	session *session
	row     []driver.Value
	reads   int
}

func (r *result) Columns() []string { return make([]string, len(r.row)) }

func (r *result) Next(into []driver.Value) error {
	r.reads++
	if r.reads > 1 {
		return io.EOF
	}
	copy(into, r.row)
	return nil
}

func (r *result) Close() error {
	if r.reads < 2 {
		r.session.attentions++
	}
	return nil
}

func TestResultsAreReadToTheirEndAndAHandledErrorStaysHandled(t *testing.T) {
	server := &session{xactAbort: true}
	db := sql.OpenDB(server)
	defer db.Close()
	target := mssqltarget.New(db)
	from, err := target.Load(t.Context(), "sink")
	if want := (consumer.Checkpoint{ID: 7, Cursor: "c", Valid: true}); from != want || err != nil {
		t.Fatalf("loaded %v, %v", from, err)
	}
	handled := projector.Operation{Message: &pb.Execute{Sql: "begin try insert into t values (1) end try begin catch end catch"}}
	strict := projector.Operation{Message: &pb.Execute{Sql: "set xact_abort on"}}
	b := consumer.Batch{Consumer: "sink", From: from, To: consumer.Checkpoint{ID: 10, Valid: true}}
	feedkit.Must(t, target.Apply(t.Context(), b, []projector.Operation{handled, strict, handled}))
	if server.attentions > 0 {
		t.Errorf("%d results were closed early", server.attentions)
	}
}
