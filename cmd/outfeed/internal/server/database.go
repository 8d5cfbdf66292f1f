package server

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// firstPatience gets a start off a dead connection. It doubles each time that it runs out, since a step may
// also be long, and goes on from what the last attempt has committed.
const firstPatience = 10 * time.Second

// untilAnswered repeats step for as long as the database is away. What
// waiting cannot cure, such as a wrong password, is returned at once.
func untilAnswered(ctx context.Context, log *slog.Logger, step func(context.Context) error) error {
	var logged time.Time
	patience := firstPatience
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		attempt, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err := step(attempt)
		if err != nil && ctx.Err() == nil && attempt.Err() != nil {
			err = fmt.Errorf("no answer within %s: %w", patience, err)
			patience *= 2
		} else if err != nil && !databaseAway(err) {
			return struct{}{}, backoff.Permanent(err)
		}
		if err != nil && ctx.Err() == nil && time.Since(logged) > 30*time.Second {
			logged = time.Now()
			log.Warn("waiting for the database", "error", err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pace.Backoff(2*time.Second)), backoff.WithMaxElapsedTime(0))
	return err
}

func databaseAway(err error) bool {
	if errors.Is(err, sqldb.ErrStandby) { // as in the middle of a failover
		return true
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection exceptions, a start or shutdown, too many connections, and a transaction left idle by a stall.
		return strings.HasPrefix(refusal.Code, "08") || strings.HasPrefix(refusal.Code, "57P") || refusal.Code == "53300" || refusal.Code == "25P03"
	}
	return errors.As(err, new(*net.OpError)) || errors.As(err, new(*net.DNSError)) || pgconn.Timeout(err) || pgconn.SafeToRetry(err) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed)
}
