package cli

import (
	"reflect"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
)

func TestParseTracks(t *testing.T) {
	got, err := parseTracks([]string{"billing.Orders", "users:type=user:columns=id,name:tenant=org:soft_delete=gone:history=true:backfill=false"})
	want := []config.Track{
		{Type: "Orders", Table: "billing.Orders"},
		{Type: "user", Table: "users", Columns: []string{"id", "name"}, Tenant: "org", SoftDelete: "gone", History: true, Backfill: new(false)},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, values := range [][]string{
		{""}, {"users:id,name"}, {"users:tenant="}, {"users:column=id"}, {"users:history=yes"}, {"users:type=a:type=b"},
		{"a.users", "b.users"}, {"postgres://u:hunter2@127.0.0.1/app"},
	} {
		if _, err := parseTracks(values); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", values, err)
		}
	}
}
