package mirror_test

import "testing"

func TestColumnWithACastToJSONIsCopied(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.both(`create extension hstore`, `create table items (id bigint primary key, org text, name hstore)`)
		p.track(itemsTable())
		p.produce(`insert into items values (1, 'a', 'colour=>red, size=>NULL')`)
		p.start()
		p.caughtUp()
		got := lines(p, p.copy, `select name::text from items`)
		if len(got) != 1 || got[0] != `"size"=>NULL, "colour"=>"red"` {
			p.Errorf("the copy has %q", got)
		}
	}, "postgres-postgres")
}
