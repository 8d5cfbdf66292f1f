package soak

import (
	"slices"
	"testing"
)

// goodHistory has a restore that loses c, whose id goes to d.
func goodHistory() *history {
	a, b, c, d := event{1, plain, "a"}, event{2, plain, "b"}, event{3, plain, "c"}, event{3, plain, "d"}
	sessions := func() []session {
		return []session{
			{reader: "r", entityType: plain, seen: []event{a, b, c}, rewound: true},
			{reader: "r", entityType: plain, seen: []event{a, b, d}, finished: true},
		}
	}
	return &history{
		writes: map[string]*write{
			"a": {tx: 1, place: 1, appended: 1, acknowledged: 3}, "b": {tx: 1, place: 2, appended: 2, acknowledged: 3},
			"c": {tx: 2, place: 1, appended: 4, acknowledged: 5}, "d": {tx: 3, place: 1, era: 1, appended: 6},
			"undone": {tx: 4, place: 1, appended: 4, rolledBack: true},
		},
		eras: []era{
			{[]event{a, b, c}, map[string]bool{"a": true, "b": true, "c": true}},
			{[]event{a, b, d}, map[string]bool{"a": true, "b": true, "d": true}},
		},
		losses: 1, sessions: sessions(), once: sessions(),
		live: []probe{{"an event", true}}, harmless: []probe{{"a commit", true}},
		producer: map[int64]string{1: "x"}, mirror: map[int64]string{1: "x"},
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
			"a hole":                  func(h *history) { h.eras[1].numbered[2].ID = 4 },
			"an id below a given one": func(h *history) { slices.Reverse(h.eras[0].numbered) },
			"an id that was reused":   func(h *history) { h.sessions[0].seen[1].EntityID = "undone" },
		},
		"Ordered": {
			"a falling stream":        func(h *history) { slices.Reverse(h.sessions[0].seen) },
			"within a transaction":    func(h *history) { h.writes["a"].place = 3 },
			"after an earlier commit": func(h *history) { h.writes["b"].appended = 8 },
		},
		"Live":     {"a delayed event": func(h *history) { h.live[0].passed = false }},
		"Harmless": {"a waiting writer": func(h *history) { h.harmless[0].passed = false }},
		"Resumable": {
			"a skipped event":      func(h *history) { h.sessions[0].seen = slices.Delete(h.sessions[0].seen, 1, 2) },
			"a missing end":        func(h *history) { h.sessions[1].seen = h.sessions[1].seen[:2] },
			"an unnoticed restore": func(h *history) { h.sessions[0].finished = true },
			"a needless error":     func(h *history) { h.losses = 0 },
		},
		"Once": {"a repeat": func(h *history) { h.once[1].seen = slices.Insert(h.once[1].seen, 1, h.once[1].seen[0]) }},
		"Convergent": {
			"a stale row":  func(h *history) { h.mirror[1] = "y" },
			"an extra row": func(h *history) { h.mirror[2] = "y" },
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
