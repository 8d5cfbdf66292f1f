package mirror_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestVerifyNamesAndRepairsDifferencesButNotLag(t *testing.T) {
	allPairs(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 1500))
		r := p.start()
		p.converges()
		r.stop()
		p.tamper(`delete from items where id = 1`, `update items set name = 'NAME2', org = null where id = 2`,
			`update items set name = 'x' where id = 1400`, fill(2000, 2000))
		p.produce(`delete from items where id = 10`, `update items set name = 'lag' where id = 11`, fill(3000, 3000))

		want := []string{"changed 1400 name", "changed 2 org,name", "extra 2000", "missing 1"}
		for _, repair := range []bool{false, true} {
			report := p.expectDifferences(repair, want...)
			if report.Rows != 1500 || report.Behind != 3 || (report.Repaired == 4) != repair {
				p.Fatalf("with repair %v, got %+v", repair, report)
			}
		}
		if report := p.expectDifferences(true); report.Behind != 3 {
			p.Fatalf("got %+v, want the 3 lagging rows left alone", report)
		}
		p.start()
		p.converges()
	})
}

func TestVerifyBesideLiveWritesFindsNothing(t *testing.T) {
	crossed(t, func(p *pair) {
		p.items()
		p.produce(fill(1, 101))
		p.start()
		p.converges()
		stop := p.churn(101)
		lagging := 0
		testkit.Eventually(p, "comparisons that meet rows which are behind", func() bool {
			if p.expectDifferences(true).Behind > 0 {
				lagging++
			}
			return lagging == 8
		})
		stop()
		p.converges()
	})
}

func TestVerifyNamesRowsThatTheTableRejects(t *testing.T) {
	crossed(t, func(p *pair) {
		p.produce(createItems, `insert into items values (1, 'a', '1'), (2, 'a', 'two'), (3, 'a', '-3'), (4, 'a', '4')`)
		p.tamper(`create table items (id bigint primary key, org text, name int check (name between 0 and 9))`)
		p.track(itemsTable())
		p.config.DeadLetterAfter = 1
		p.start()
		p.caughtUp()
		p.tamper(`delete from items where id = 1`)
		if report := p.expectDifferences(true, "missing 1", "unfit 2", "unfit 3"); report.Repaired != 1 {
			p.Errorf("got %+v, want 1 repaired", report)
		}
		if got := lines(p, p.copy, `select id from items`); len(got) != 2 {
			p.Errorf("the mirror has %q, want 1 and 4", got)
		}
	})
}

func TestVerifyRefusesAMirrorThatHasNotRunOrMustResync(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.items()
		verify := func() error {
			_, err := p.sink().Verify(p.Context(), p.config, mirror.VerifyOptions{Repair: true})
			return err
		}
		if err := verify(); err == nil || !strings.Contains(err.Error(), "no checkpoint") {
			p.Errorf("before the first run, got %v", err)
		}
		p.produce(fill(1, 2))
		r := p.start()
		p.converges()
		r.stop()
		p.produce(`delete from items where id = 1`)
		p.expire()
		if err := verify(); !errors.Is(err, consumer.ErrExpired) {
			p.Errorf("after expiry, got %v", err)
		}
	}, "sqlite-sqlite")
}
