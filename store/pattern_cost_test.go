package store

import (
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestPatternStampChangesOnlyWithTheTables(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		s, err := Open(t.Context(), db, "")
		must(err)
		_, err = s.SetPatterns(t.Context(), []Pattern{{Tables: "*"}}, nil)
		must(err)
		stamp := func() string {
			text, err := s.PatternStamp(t.Context())
			must(err)
			return text
		}
		var changes int
		check := func(string) error {
			changes++
			return nil
		}
		run := PatternRun{Check: check, Report: func(PatternChange) {}}
		for n := range 3 {
			before := stamp()
			dbtest.Exec(t, db, fmt.Sprintf("create table table%d (id int primary key)", n))
			if stamp() == before {
				t.Fatal("a new table left the stamp as it was")
			}
			_, err = s.FollowPatterns(t.Context(), run)
			must(err)
			if changes != n+1 {
				t.Fatalf("%d tables were looked at closely, after %d were created", changes, n+1)
			}

			settled := stamp()
			dbtest.Exec(t, db, fmt.Sprintf("insert into table%d values (1)", n))
			_, err = s.FollowPatterns(t.Context(), run)
			must(err)
			if stamp() != settled {
				t.Fatal("the stamp changed with no change to a table")
			}
		}
	})
}
