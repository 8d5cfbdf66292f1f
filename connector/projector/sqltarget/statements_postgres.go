package sqltarget

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// A batch takes two round trips however long it is, since the server runs the statements from a list.
// Each is still parsed alone, so that an open quote or comment cannot swallow the next, and EXECUTE
// refuses COMMIT and its like. DO takes no parameters, so the list travels in a setting.
const (
	// The timeout keeps a paused process from holding its locks against the replica that took over.
	handOver = `select set_config('outfeed.statements', $1, true) is null, set_config('idle_in_transaction_session_timeout', '6s', true)`
	runAll   = `do $$
declare
  sql text; detail text; hint text; i int := 0;
begin
  for sql in select json_array_elements_text(current_setting('outfeed.statements')::json) loop
    execute sql;
    i := i + 1;
  end loop;
exception when others then
  get stacked diagnostics detail = pg_exception_detail, hint = pg_exception_hint;
  raise using errcode = sqlstate, message = concat_ws('; ', sqlerrm, nullif(detail, '')), hint = hint, column = 'statement ' || i;
end $$`
)

type postgres struct{}

func (postgres) run(ctx context.Context, tx sqldb.Querier, statements []string) (int, error) {
	list, err := json.Marshal(statements)
	if err == nil {
		_, err = tx.ExecContext(ctx, handOver, string(list))
	}
	if err == nil {
		_, err = tx.ExecContext(ctx, runAll)
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		index, ours := strings.CutPrefix(failure.ColumnName, "statement ")
		if i, bad := strconv.Atoi(index); ours && bad == nil && i >= 0 && i < len(statements) {
			return i, err
		}
	}
	if err != nil && len(statements) == 1 {
		return 0, err
	}
	return -1, err
}
