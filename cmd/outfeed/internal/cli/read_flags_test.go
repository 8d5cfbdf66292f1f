package cli

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 8, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2026-03-01", " 2026-03-01\r\n", "2026-03-01 00:00", "2026-03-01T00:00:00.000Z", "2026-03-01t00:00:00z", "2026-03-01T01:00:00+01:00",
		"2026-03-01 01:00:00+01", "2026-02-28T19:00-0500", "168h", "7d",
	} {
		if got, err := parseTime(text, now); err != nil || !got.Equal(now.AddDate(0, 0, -7)) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "0", "1700000000", "-1h", "03/01/2026", "2026-02-30", "yesterday"} {
		if got, err := parseTime(text, now); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
