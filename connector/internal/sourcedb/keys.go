package sourcedb

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Key is the stored form of a user's key. The zero Key is none: it is never a repeat.
type Key string

// NewKey digests a key with what it is unique within. An empty key gives the zero Key.
func NewKey(key string, scope ...string) Key {
	if key == "" {
		return ""
	}
	digest := sha256.New()
	for _, part := range scope {
		_, _ = fmt.Fprintf(digest, "%d:%s", len(part), part)
	}
	digest.Write([]byte(key))
	return Key(hex.EncodeToString(digest.Sum(nil)[:16]))
}

// list returns the distinct keys as a JSON array, or "" if there are none. They are sorted so that
// replicas lock them in the same order.
func list(keys []Key) string {
	var set []string
	for _, key := range keys {
		if key != "" {
			set = append(set, string(key))
		}
	}
	if set == nil {
		return ""
	}
	slices.Sort(set)
	return `["` + strings.Join(slices.Compact(set), `","`) + `"]`
}

// keyQuery adapts a statement in which {keys} is a table of the list in $1, and {now} the time.
func (d DB) keyQuery(query string) string {
	return d.Q(strings.NewReplacer("{keys}", d.dialect.keyTable(), "{now}", d.Millis()).Replace(query))
}

// Claim remembers keys for window if tx commits, and reports for each whether it is a repeat: of an
// earlier one in keys, or of one that is still remembered. If another transaction is claiming one of
// them, it waits for the outcome.
func (d DB) Claim(ctx context.Context, tx *sql.Tx, keys []Key, window time.Duration) (repeat []bool, err error) {
	repeat = make([]bool, len(keys))
	set := list(keys)
	if set == "" {
		return repeat, nil
	}
	claimed, err := sqldb.Column[Key](ctx, tx, d.keyQuery(`
		insert into outfeed.source_keys as k (digest, expires) select value, {now} + $2 from {keys} where true
		on conflict (digest) do update set expires = excluded.expires where k.expires <= {now}
		returning digest`), set, window.Milliseconds())
	fresh := make(map[Key]bool, len(claimed))
	for _, key := range claimed {
		fresh[key] = true
	}
	for i, key := range keys {
		repeat[i] = key != "" && !fresh[key]
		delete(fresh, key)
	}
	return repeat, err
}

// Extend keeps claimed keys for at least window from now. It overshoots by a tenth, so that a key
// which is seen all the time is seldom written.
func (d DB) Extend(ctx context.Context, tx *sql.Tx, keys []Key, window time.Duration) error {
	set := list(keys)
	if set == "" {
		return nil
	}
	_, err := tx.ExecContext(ctx, d.keyQuery(`
		update outfeed.source_keys set expires = {now} + $3 where digest in (select value from {keys}) and expires < {now} + $2`),
		set, window.Milliseconds(), window.Milliseconds()*11/10)
	return err
}

// Forget deletes expired keys, at once and then every minute, until ctx ends.
func (d DB) Forget(ctx context.Context, log *slog.Logger) {
	for {
		if err := d.forget(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot delete expired keys; retrying in a minute", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
		}
	}
}

func (d DB) forget(ctx context.Context) error {
	const chunk = 5000
	query := d.keyQuery(`delete from outfeed.source_keys where digest in (
		select digest from outfeed.source_keys where expires <= {now} order by expires limit $1` + d.dialect.lockFreeRows() + `)`)
	for deleted := int64(chunk); deleted == chunk; {
		err := d.Commit(ctx, func(ctx context.Context, tx *sql.Tx) error {
			result, err := tx.ExecContext(ctx, query, chunk)
			if err == nil {
				deleted, err = result.RowsAffected()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
