package reporting

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

// A write to a map while another goroutine ranges over it ends the process.
func TestAReportThatIsAMapMayChangeDuringAFlush(t *testing.T) {
	var list List[map[string]int]
	member := list.Join(Key{Name: "replica"}, map[string]int{})
	var stop atomic.Bool
	var updates sync.WaitGroup
	defer updates.Wait()
	defer stop.Store(true)
	update := func(i int) {
		member.Update(func(report *map[string]int) { (*report)[strconv.Itoa(i%200)] = i })
	}
	for i := range 200 {
		update(i)
	}
	updates.Go(func() {
		for i := 0; !stop.Load(); i++ {
			update(i)
		}
	})
	for range 500 {
		changes, err := list.changes(true)
		if err != nil || len(changes) != 1 {
			t.Fatalf("got %d changes (%v), want one", len(changes), err)
		}
	}
}
