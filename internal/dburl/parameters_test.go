package dburl_test

import (
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestAURLWrittenForLibpqConnects(t *testing.T) {
	target := dbtest.PostgresURL(t)
	for name, value := range map[string]string{
		"keepalives": "1", "keepalives_idle": "30", "keepalives_interval": "5", "keepalives_count": "3", "gssencmode": "disable",
		"sslcompression": "0", "ssl_min_protocol_version": "TLSv1.2", "fallback_application_name": "shop", "work_mem": "7MB",
	} {
		target = dbtest.WithParam(t, target, name, value)
	}
	var got string
	err := dbtest.Open(t, target).Raw(`select current_setting('application_name') || ' ' || current_setting('work_mem')`).Scan(&got).Error
	if err != nil || got != "shop 7MB" {
		t.Errorf("got %q, %v", got, err)
	}
}
