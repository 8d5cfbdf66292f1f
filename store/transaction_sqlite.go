package store

import (
	"database/sql"
	"errors"
)

var errNotEnclosed = errors.New("SQLite does not tell where a transaction ends, so begin this one with Feed.Transaction or Feed.TransactionSQL")

const lastEventID = `coalesce((select max(id) from outfeed.events), 0)`

func (s *sqliteLog) enclose(tx Tx, nested bool, write func() error) error {
	const forget = `delete from outfeed.annotations`
	if !nested { // A write that committed by itself has left rows.
		if err := tx.Exec(s.db.Q(forget)); err != nil {
			return err
		}
	}
	const begin = `insert into outfeed.annotations (after_id, metadata)
		select ` + lastEventID + `, '' where not exists (select 1 from outfeed.annotations) returning after_id`
	var after int64
	err := tx.Scan([]any{&after}, s.db.Q(begin))
	if errors.Is(err, sql.ErrNoRows) { // an outer call will mark the events
		return write()
	}
	if err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	// Each annotation reaches up to the next. The texts are joined, so that the event's own keys come last
	// and win, and stay as they were written.
	const annotate = `update outfeed.events as e set metadata = case
			when trim(coalesce(e.metadata, ''), '{ }') = '' then a.metadata
			when ltrim(e.metadata) like '{%' then substr(a.metadata, 1, length(a.metadata) - 1) || ',' || substr(ltrim(e.metadata), 2)
			else e.metadata end
		from (select metadata, after_id, lead(after_id, 1, 9223372036854775807) over (order by n) as until from outfeed.annotations) a
		where a.metadata <> '' and e.id > a.after_id and e.id <= a.until and e.id > $1`
	if err := tx.Exec(s.db.Q(annotate), after); err != nil {
		return err
	}
	const group = `update outfeed.events set transaction_id = (select min(id) from outfeed.events where id > $1) where id > $1`
	if err := tx.Exec(s.db.Q(group), after); err != nil {
		return err
	}
	return tx.Exec(s.db.Q(forget))
}

func (s *sqliteLog) annotate(tx Tx, metadata map[string]string) error {
	var earlier []byte
	err := tx.Scan([]any{&earlier}, s.db.Q(`select metadata from outfeed.annotations order by n desc limit 1`))
	if errors.Is(err, sql.ErrNoRows) {
		return errNotEnclosed
	}
	if err != nil || len(metadata) == 0 {
		return err
	}
	whole := encodeMetadata(overlay(decodeMetadata(earlier), metadata))
	if err := checkSize("the annotation, with those before it,", len(whole), MaxMetadataBytes); err != nil {
		return err
	}
	return tx.Exec(s.db.Q(`insert into outfeed.annotations (after_id, metadata) values (`+lastEventID+`, $1)`), whole)
}
