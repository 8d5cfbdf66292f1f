package store_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/store"
)

// PostgreSQL joins the values of a long page, and gives that up for some of these events.
func TestLongPagesEqualShortOnes(t *testing.T) {
	t.Parallel()
	o := openOutbox(t, dbtest.Open(t, dbtest.PostgresURL(t)))
	for _, odd := range []string{
		`tenant_id = ''`, `entity_id = 'é𝄞'`, `entity_id = repeat('x', 1024)`, `entity_id = repeat('x', 1025)`, `tenant_id = repeat('x', 65535)`,
		`entity_type = chr(31)`, `entity_id = 'a' || chr(31)`, `event_type = chr(31) || 'b'`, `tenant_id = repeat(chr(31), 2)`,
		`content_type = 'text/plain'`, `payload = 'x'`, `metadata = '{"k": "v"}'`, `time = '1999-12-31 23:59:59.999999Z'`,
	} {
		after := o.pass().Head
		for i := range 9 {
			o.append(o.db, store.Event{EntityType: fmt.Sprint("type", i%3), EntityID: strings.Repeat("i", 1+i), Type: "did", TenantID: fmt.Sprint(i % 2)})
		}
		o.pass()
		dbtest.Exec(t, o.db, fmt.Sprintf(`update outfeed.events set %s where id in (%d, %d)`, odd, after+5, after+9))
		for _, filter := range []store.Filter{{}, {Types: []string{"type2", "type1"}}, {Entities: []string{"i"}}, {Types: []string{"none"}}} {
			for _, bodyBytes := range []int{0, 1 << 20} {
				q := store.Query{After: after, Filter: filter, MaxEvents: 2, MaxBodyBytes: bodyBytes}
				short := o.read(q)
				q.MaxEvents, q.Into = 16384, slices.Repeat([]store.Event{{Payload: []byte("left over")}}, 9)
				if long := o.read(q); !reflect.DeepEqual(long, short) {
					t.Errorf("%s, %+v, %d bytes: got %.300v, want %.300v", odd, filter, bodyBytes, long, short)
				}
			}
		}
	}
}
