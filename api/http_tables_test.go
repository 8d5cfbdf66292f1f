package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

type tablesAnswer struct {
	MayBackfill bool `json:"may_backfill"`
	Tables      []struct {
		Name              string
		Private, Warnings []string
		Types             []struct {
			Name, Backfill string
			Columns        []string
			Rows           int64 `json:"backfill_rows"`
		}
	}
}

// String gives each table its published columns by type, its private ones after a minus, and a mark for a warning.
func (a tablesAnswer) String() string {
	var lines []string
	for _, table := range a.Tables {
		line := strings.TrimPrefix(table.Name, "public.")
		for _, t := range table.Types {
			line += fmt.Sprintf(" %s%v", t.Name, t.Columns)
		}
		if table.Private != nil {
			line += fmt.Sprint(" -", table.Private)
		}
		lines = append(lines, line+strings.Repeat("!", len(table.Warnings)))
	}
	return strings.Join(lines, "; ")
}

func TestEachTokenSeesItsShareOfTheTables(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		dbtest.Exec(t, db, `create table orders (id int primary key, org text, total int, cost int, margin int)`,
			`create table users (id int primary key, name text, password text)`, `create table sessions (id int primary key)`,
			`create table logs (line text)`, `insert into orders values (1, 'acme', 5, 3, 2), (2, 'globex', 9, 4, 5)`)
		f := feedkit.Open(t, db, feed.Config{})
		feedkit.Must(t, f.Track(t.Context(), "orders", feed.Table{Type: "order", Columns: []string{"id", "total"}, Tenant: "org", Where: "margin > 0", NoBackfill: true}))
		feedkit.Must(t, f.Track(t.Context(), "orders", feed.Table{Type: "costing", Columns: []string{"id", "cost"}}))
		feedkit.Must(t, f.TrackPatterns(t.Context(), feed.Pattern{Tables: "*", Exclude: []string{"sessions"}}))
		authorizer, err := api.Tokens(
			api.Token{Secret: "admin", Scope: api.Scope{Admin: true}},
			api.Token{Secret: "reader"},
			api.Token{Secret: "type", Scope: api.Scope{Types: []string{"order"}, Admin: true}},
			api.Token{Secret: "tenant", Scope: api.Scope{Tenants: []string{"acme"}, Admin: true}})
		feedkit.Must(t, err)
		c := serveHTTP(t, api.Handler(f, api.WithAuthorizer(authorizer)))
		read := func(token string) (a tablesAnswer) {
			body := c.get("/v1/tables", "Authorization", "Bearer "+token).body
			feedkit.Must(t, json.Unmarshal([]byte(body), &a))
			if token != "admin" && (strings.Contains(body, "margin") || strings.Contains(body, "org")) {
				t.Errorf("token %s is told of a private column: %s", token, body)
			}
			return a
		}
		for token, want := range map[string]string{
			"admin":  "logs -[line]!; orders costing[id cost] order[id total] -[margin]; sessions -[id]; users users[id name] -[password]",
			"reader": "logs!; orders costing[id cost] order[id total]; users users[id name]",
			"type":   "orders order[id total]",
			"tenant": "orders costing[id cost] order[id total]; users users[id name]",
		} {
			if got := read(token); got.String() != want || got.MayBackfill != (token == "admin" || token == "type") {
				t.Errorf("token %s sees %s, want %s; it may backfill: %t", token, got, want, got.MayBackfill)
			}
		}

		// What is published under its old name is not private, even before a running feed has noticed.
		dbtest.Exec(t, db, `alter table orders rename column total to amount`, `alter table orders rename to purchases`)
		if got := read("admin").String(); !strings.Contains(got, "purchases costing[id cost] order[id total] -[margin]") {
			t.Errorf("after renames: %s", got)
		}

		backfill := func(token, entityType string) httpAnswer {
			return c.do(http.MethodPost, "/v1/tables/backfill?type="+entityType, "Authorization", "Bearer "+token)
		}
		backfill("tenant", "order").problem(t, 403, "PERMISSION_DENIED")
		backfill("type", "costing").problem(t, 403, "PERMISSION_DENIED")
		backfill("admin", "sessions").problem(t, 409, "NOT_TRACKED")
		if answer := backfill("type", "order"); answer.StatusCode != http.StatusOK {
			t.Fatal(answer.body)
		}
		feedkit.Run(t, f)
		testkit.Eventually(t, "the backfill", func() bool {
			order := read("type").Tables[0].Types[0]
			return order.Backfill == "finished" && order.Rows == 2
		})
		if rows := read("tenant").Tables[0].Types[1].Rows; rows != 0 {
			t.Errorf("one tenant is told of %d rows", rows)
		}
		dbtest.Exec(t, db, `drop table purchases`)
		backfill("admin", "order").problem(t, 409, "TABLE_PROBLEM")
	})
}
