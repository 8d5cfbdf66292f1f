package mirror_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// comesTo waits until a table of the mirror's database has these ids.
func (p *pair) comesTo(table string, ids ...string) {
	p.Helper()
	testkit.Eventually(p, "table "+table+" to have the ids "+strings.Join(ids, " "), func() bool {
		return slices.Equal(lines(p, p.copy, "select id from "+table+" order by id"), ids)
	})
}

func (p *pair) useToken(tenants ...string) {
	tokens, err := api.Tokens(api.Token{Secret: "secret", Scope: api.Scope{Name: "copy", Tenants: tenants}})
	must(p, err)
	p.conn = feedkit.Dial(p, feedkit.Serve(p, p.feed, api.WithAuthorizer(tokens)).Target(), grpc.WithPerRPCCredentials(dial.Bearer("secret")))
}

func TestAnEditedMirrorResyncs(t *testing.T) {
	for name, edit := range map[string]func(p *pair){
		"tenants": func(p *pair) {
			p.config.Tenants = []string{"org2"}
			if _, err := p.sink().Verify(p.Context(), p.config, mirror.VerifyOptions{Repair: true}); !errors.Is(err, consumer.ErrOtherPurpose) {
				p.Errorf("a repair before the resync returned %v", err)
			}
			p.start()
			p.comesTo("items", "2", "5")
		},
		"token": func(p *pair) {
			p.useToken("org0", "org1")
			p.start()
			p.comesTo("items", "1", "3", "4")
		},
		"type": func(p *pair) {
			p.startSink(mirror.New(p.copy, p.conn, mirror.Config{Type: "other", Table: "items"}))
			p.comesTo("items", "9")
		},
		"table": func(p *pair) {
			p.startSink(mirror.New(p.copy, p.conn, mirror.Config{Type: "item", Table: "others"}))
			p.comesTo("others", "1", "2", "3", "4", "5")
		},
		"name": func(p *pair) {
			p.config.Name, p.config.Tenants = "renamed", []string{"org2"}
			r := p.start()
			p.comesTo("items", "2", "5")
			r.stop()
			p.config.Name, p.config.Tenants = "copy", nil
			p.start()
			p.comesTo("items", "1", "2", "3", "4", "5")
		},
		"emptied table": func(p *pair) {
			p.tamper(`delete from items`)
			p.start()
			p.comesTo("items", "1", "2", "3", "4", "5")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, openKind(t, "sqlite"), openKind(t, map[bool]string{true: "postgres", false: "sqlite"}[strings.HasPrefix(name, "t")]))
			p.items()
			p.both(strings.Replace(createItems, "items", "others", 1))
			must(p, p.feed.Track(p.Context(), "others", feed.Table{Type: "other", Columns: []string{"id", "org", "name"}}))
			p.produce(`insert into others values (9, 'a', 'x')`, fill(1, 5))
			r := p.start()
			p.converges()
			r.stop()
			edit(p)
		})
	}
}

func TestASecondRunningMirrorNeedsANameAndATableOfItsOwn(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.tamper(strings.Replace(createItems, "items", "others", 1))
		p.produce(fill(1, 3))
		p.start()
		p.converges()
		_ = p.refusal(mirror.New(p.copy, p.conn, mirror.Config{Type: "item", Table: "others"}), "a name of its own")
		second := *p
		second.config.Name, second.config.Tenants = "second", []string{"org1"}
		_ = second.refusal(p.sink(), `the running consumer "copy" writes to table`)
		p.produce(fill(4, 4))
		p.converges()
	})
}
