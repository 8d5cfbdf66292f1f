package connectors

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// The suite's events count from 1 for each of these many entities.
const entities = 12

// delivery is the arrival of an entity's Nth event.
type delivery struct{ Entity, N int }

// target is the far end of a sink.
type target struct {
	// sink is the kind and config of its entry under `sinks:`.
	sink string
	// delivered lists what has taken effect. Each entity's deliveries are in the order that they did.
	delivered func() []delivery
	// once says that nothing may take effect twice.
	once bool
	// proxies are in front of everything that the sink connects to.
	proxies []*testkit.Proxy
	// stall holds up entity 0, or everything if the sink has no partitions.
	stall func(bool)
}

// trouble makes an endpoint or a sidecar flaky, and one of its partitions slow.
type trouble struct {
	calls   atomic.Int64
	stalled atomic.Bool
}

func (tr *trouble) meet(ctx context.Context, d delivery) error {
	if tr.calls.Add(1)%211 == 50 {
		return status.Error(codes.Unavailable, "flaky")
	}
	for slow := d.Entity == 0; slow && ctx.Err() == nil; slow = tr.stalled.Load() {
		time.Sleep(2 * time.Millisecond)
	}
	return ctx.Err()
}

// runSuite takes a sink through a flaky target, a slow partition, and two deaths by SIGKILL.
func runSuite(t *testing.T, newTarget func(*trouble) target) {
	t.Parallel()
	to, p := newTarget(&trouble{}), newProducer(t, dbtest.PostgresURL(t))
	config := fmt.Sprintf("sinks: [{ id: %s, %s }]", rand.Text(), to.sink)
	appended := 0
	add := func(rounds int) {
		var events []feed.Event
		for range rounds {
			appended++
			for entity := range entities {
				events = append(events, feed.Event{
					EntityType: "counter", EntityID: fmt.Sprint(entity), Type: "counted", Payload: fmt.Appendf(nil, `{"Entity":%d,"N":%d}`, entity, appended),
				})
			}
		}
		p.add(events...)
	}
	progress := func() {
		before := len(to.delivered())
		add(20)
		testkit.Eventually(t, "a delivery", func() bool { return len(to.delivered()) > before })
	}
	complete := func() {
		testkit.Eventually(t, "every event", func() bool {
			done, err := checkHistory(to.delivered(), appended, to.once)
			if err != nil {
				t.Fatal(err)
			}
			return done
		})
	}
	const delivers = "this replica delivers"
	takesOver := func(r replica, death time.Time) {
		r.WaitFor(delivers)
		if took := time.Since(death); took > 10*time.Second {
			t.Errorf("the takeover took %s", took)
		}
	}

	first := p.serve("%s", config)
	first.WaitFor(delivers)
	standby := p.serve("%s", config)
	for _, proxy := range to.proxies {
		progress()
		proxy.Cut()
	}
	add(1)
	complete()

	// The other partitions run ahead, for long enough that a wrong checkpoint would be stored.
	to.stall(true)
	add(5)
	time.Sleep(time.Second)
	if done, _ := checkHistory(to.delivered(), appended, to.once); done || strings.Contains(standby.Stderr(), delivers) {
		t.Fatal("the stall had no effect, or both replicas deliver")
	}
	first.Kill()
	death := time.Now()
	to.stall(false)
	takesOver(standby, death)
	complete()

	progress()
	standby.Kill()
	death = time.Now()
	restarted := p.serve("%s", config)
	takesOver(restarted, death)
	add(1)
	complete()
	if code := restarted.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	complete()
}

// checkHistory fails if an event came before its predecessor, or twice where once is promised. A
// redelivery may go back, but must go on from there in order. done says that every entity is at last.
func checkHistory(history []delivery, last int, once bool) (done bool, _ error) {
	var at [entities]int
	for _, d := range history {
		if d.N > at[d.Entity]+1 || once && d.N <= at[d.Entity] {
			return false, fmt.Errorf("entity %d got its event %d after its event %d", d.Entity, d.N, at[d.Entity])
		}
		at[d.Entity] = d.N
	}
	for _, n := range at {
		if n != last {
			return false, nil
		}
	}
	return true, nil
}
