package store_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/store"
	"github.com/outfeed/outfeed/tests/dbtest"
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

func TestPagesStayShortWhileEventsCannotBeJoined(t *testing.T) {
	t.Parallel()
	o := openOutbox(t, dbtest.Open(t, dbtest.PostgresURL(t)))
	typed := thing("1")
	typed.ContentType = "text/plain"
	o.append(o.db, thing("1"), thing("a\x1fb"), typed)
	o.pass()
	for _, c := range []struct {
		id              int64
		bodyBytes, want int
	}{{1, 0, 16384}, {1, 1 << 20, 16384}, {2, 0, 1023}, {2, 1 << 20, 8192}, {3, 0, 16384}, {3, 1 << 20, 8192}} {
		for _, asked := range []int{100, 16384} {
			page, err := o.Read(t.Context(), store.Query{After: c.id - 1, Until: c.id, MaxEvents: asked, MaxBodyBytes: c.bodyBytes})
			if must(t, err); min(page.NextMaxEvents, 16384) != c.want {
				t.Errorf("%+v: after asking for %d events, the next page may have %d", c, asked, page.NextMaxEvents)
			}
		}
	}
}
