package feed_test

import (
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
)

// formatOneColumns are those of the events table before there were transactions, annotations and changes.
const formatOneColumns = "id, time, high_time, entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata"

func TestAPlainEventStoresAtMostEightMoreBytes(t *testing.T) {
	const events = 3000
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.ok(r.feed.Transaction(r.db, func(tx *gorm.DB) error {
			for n := 1; n <= 8; n++ { // every alignment
				if err := r.feed.Append(tx, feed.Event{EntityType: "note", EntityID: fmt.Sprintf("%0*d", n, 1), Type: "made"}); err != nil {
					return err
				}
			}
			return tx.Exec(`insert into items (id, org) with recursive n (i) as (select 1 union all select i + 1 from n where i < ?) select i, 'acme' from n`, events-8).Error
		}))
		if n := len(r.recorder.Events()); n != events {
			r.Fatalf("%d events", n)
		}
		var most int
		if r.postgres { // which rounds a row up to 8 bytes
			r.ok(r.db.Raw(`select max((pg_column_size(e.*) + 7) / 8 * 8 - (pg_column_size(row(` + formatOneColumns + `, body_bytes)) + 7) / 8 * 8)
				from outfeed.events e`).Scan(&most).Error)
		} else {
			r.exec(`create table before (id integer primary key, `+formatOneColumns[len("id, "):]+`)`,
				`insert into before select `+formatOneColumns+` from outfeed_events`)
			r.ok(r.db.Raw(`select sum(iif(name = 'before', -payload, payload)) / ? from dbstat where name in ('before', 'outfeed_events')`, events).Scan(&most).Error)
		}
		var withMetadata int
		r.ok(r.db.Table(r.pick("outfeed.events", "outfeed_events")).Select("count(metadata)").Scan(&withMetadata).Error)
		if most < 1 || most > 8 || withMetadata > 0 {
			r.Errorf("an event takes %d more bytes, and %d have metadata", most, withMetadata)
		}
	})
}
