package soak

import (
	"slices"
	"testing"
)

// goodHistory has a restore that loses c, and then skips ahead to d.
func goodHistory() *history {
	a, b, c, d := event{1, plain, "a"}, event{2, plain, "b"}, event{3, plain, "c"}, event{90, plain, "d"}
	sessions := func() []session {
		return []session{
			{reader: "r", entityType: plain, seen: []event{a, b, c}, commits: []int64{1, 1, 2}, rewound: true},
			{reader: "r", entityType: plain, seen: []event{a, b, d}, commits: []int64{3, 3, 3}, finished: true},
		}
	}
	return &history{
		writes: map[string]*write{
			"a": {tx: 1, place: 1, appended: 1, acknowledged: 3}, "b": {tx: 1, place: 2, appended: 2, acknowledged: 3},
			"c": {tx: 2, place: 1, appended: 4, acknowledged: 5}, "d": {tx: 3, place: 1, era: 1, appended: 6},
			"undone": {tx: 4, place: 1, appended: 4, rolledBack: true},
		},
		eras: []era{
			{[]event{a, b, c}, []int64{1, 1, 1}, map[string]bool{"a": true, "b": true, "c": true}, []int64{1, 1, 3}},
			{[]event{a, b, d}, []int64{1, 1, 2}, map[string]bool{"a": true, "b": true, "d": true}, []int64{1, 1, 90}},
		},
		losses: 1, sessions: sessions(), once: sessions(),
		live: []probe{{"an event", true}}, harmless: []probe{{"a commit", true}},
		audits: []totals{{bankCapital - 5, bankCapital + 5, 5}}, audited: []probe{{"a transfer", true}},
		comparisons: []comparison{
			{"before the restore", map[string]string{"t 1": "x"}, map[string]string{"t 1": "x"}},
			{"at the end", map[string]string{"t 1": "y"}, map[string]string{"t 1": "y"}},
		},
	}
}

// renumber gives an event another id wherever it appears, so that only the id is wrong.
func (h *history) renumber(token string, id int64) {
	var lists [][]event
	for _, r := range h.eras {
		lists = append(lists, r.numbered)
	}
	for _, s := range slices.Concat(h.sessions, h.once) {
		lists = append(lists, s.seen)
	}
	for _, events := range lists {
		for i := range events {
			if events[i].EntityID == token {
				events[i].ID = id
			}
		}
	}
}

func TestEachCheckerRejectsBadHistories(t *testing.T) {
	breaches := map[string]map[string]func(*history){
		"Atomic": {
			"an event without its row":            func(h *history) { delete(h.eras[0].ledger, "c") },
			"a row without its event":             func(h *history) { h.eras[1].numbered = h.eras[1].numbered[:2] },
			"a rolled-back event":                 func(h *history) { h.eras[0].numbered[2].EntityID, h.eras[0].ledger["undone"] = "undone", true },
			"an acknowledged write that vanished": func(h *history) { h.writes["e"] = &write{era: 1, acknowledged: 9} },
		},
		"Complete": {
			"a hole with no restart":       func(h *history) { h.renumber("c", 4) },
			"a first id above 1":           func(h *history) { h.renumber("a", 2); h.renumber("b", 3); h.renumber("c", 4) },
			"a restart that skips nothing": func(h *history) { h.eras[0].runs[2] = 3 },
			"a skip backwards":             func(h *history) { h.renumber("d", -5) },
			"a skip past 2^53":             func(h *history) { h.renumber("d", 1<<53) },
			"an id below a given one":      func(h *history) { slices.Reverse(h.eras[0].numbered) },
			"two restores that skip to one id": func(h *history) {
				again := []event{{1, plain, "a"}, {2, plain, "b"}, {90, plain, "e"}}
				h.eras = slices.Insert(h.eras, 1, era{numbered: again, runs: []int64{1, 1, 3}})
			},
			"a served id that went to another event": func(h *history) { h.sessions[0].seen[1].EntityID = "undone" },
		},
		"Ordered": {
			"a falling stream":        func(h *history) { slices.Reverse(h.sessions[0].seen) },
			"within a transaction":    func(h *history) { h.writes["a"].place = 3 },
			"after an earlier commit": func(h *history) { h.writes["b"].appended = 8 },
		},
		"Grouped": {
			"an event between those of a transaction": func(h *history) { h.writes["b"].tx, h.writes["c"].tx = 2, 1 },
			"two ids for one transaction":             func(h *history) { h.eras[0].transactions[1] = 2 },
			"one id for two transactions":             func(h *history) { h.eras[0].transactions[2] = 1 },
			"an id that is not the first event's":     func(h *history) { h.eras[0].transactions[2] = 2 },
			"a consumer that commits a part":          func(h *history) { h.once[0].commits[1] = 2 },
		},
		"Live":     {"a delayed event": func(h *history) { h.live[0].passed = false }},
		"Harmless": {"a waiting writer": func(h *history) { h.harmless[0].passed = false }},
		"Resumable": {
			"a skipped event":                         func(h *history) { h.sessions[0].seen = slices.Delete(h.sessions[0].seen, 1, 2) },
			"a missing end":                           func(h *history) { h.sessions[1].seen = h.sessions[1].seen[:2] },
			"an unnoticed restore":                    func(h *history) { h.sessions[0].finished = true },
			"a bare id that goes on across a restore": func(h *history) { h.sessions[0].seen = append(h.sessions[0].seen, h.eras[1].numbered[2]) },
			"a needless error":                        func(h *history) { h.losses = 0 },
		},
		"Once": {"a repeat": func(h *history) { h.once[1].seen = slices.Insert(h.once[1].seen, 1, h.once[1].seen[0]) }},
		"Consistent": {
			"money that has not arrived":     func(h *history) { h.audits[0].Savings = bankCapital },
			"a transfer that is not entered": func(h *history) { h.audits[0].Transfers = 0 },
			"emptied tables":                 func(h *history) { h.audits = append(h.audits, totals{}, h.audits[0]) },
			"a mirror that commits nothing":  func(h *history) { h.audits = nil },
			"a mirror that stops":            func(h *history) { h.audited[0].passed = false },
		},
		"Convergent": {
			"a stale row":                            func(h *history) { h.comparisons[1].mirror["t 1"] = "x" },
			"an extra row":                           func(h *history) { h.comparisons[1].mirror["t 2"] = "y" },
			"a missing row":                          func(h *history) { clear(h.comparisons[1].mirror) },
			"a migration that only a restore mended": func(h *history) { h.comparisons[0].mirror["t 1"] = "old" },
		},
	}
	for guarantee, check := range checkers {
		if err := check(goodHistory()); err != nil || len(breaches[guarantee]) == 0 {
			t.Errorf("%s has no bad history, or rejects the good one: %v", guarantee, err)
		}
		for name, spoil := range breaches[guarantee] {
			h := goodHistory()
			if spoil(h); check(h) == nil {
				t.Errorf("%s accepts %s", guarantee, name)
			}
		}
	}
}
