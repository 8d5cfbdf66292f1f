package feed

import (
	"context"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
)

// ticket numbers the steps, and the guard's looks during a long one, in the order in which they begin.
type ticket uint64

// need says what a caller waits for. Each includes those after it.
type need int

const (
	needPass   need = iota // a view with everything that had committed
	needView               // a view with everything that had an id
	needAnswer             // only that the database answers
)

// progress is what callers wait on. tail.mu guards it.
type progress struct {
	begun    ticket
	met      [needAnswer + 1]ticket // for each need, the last ticket that met it or failed
	errs     [needAnswer + 1]error
	stepping ticket        // the step that is running, or 0
	news     chan struct{} // closed at each change
}

// settle ends the wait for a ticket, for a need and those that it includes.
func (p *progress) settle(n ticket, most need, err error) {
	for i := most; i <= needAnswer; i++ {
		// A step ends after the looks that began during it. Their success stands, and their failure is void.
		if p.errs[i] != nil || p.met[i] < n {
			p.met[i] = n
		}
		p.errs[i] = err
	}
	p.announce()
}

func (p *progress) announce() {
	close(p.news)
	p.news = make(chan struct{})
}

// next returns the first ticket that has not begun.
func (t *tail) next() ticket {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.progress.begun + 1
}

// begin takes a ticket for a look.
func (t *tail) begin() ticket {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress.begun++
	return t.progress.begun
}

func (t *tail) settle(n ticket, most need, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress.settle(n, most, err)
}

// sync returns a view that includes everything committed before the call. Callers that wait together
// share one pass.
func (t *tail) sync(ctx context.Context) (*view, error) {
	v, _, err := t.await(ctx, t.next(), needPass)
	return v, err
}

// limit bounds work that runs passes of its own, which have no deadline. After d it waits for a pass of the
// tail's, which queues behind one of the work's, and then for d again.
func (t *tail) limit(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	ended := make(chan struct{})
	timer := time.AfterFunc(d, func() {
		defer close(ended)
		_, err := t.sync(ctx)
		if err == nil {
			_ = pace.Sleep(ctx, d)
		}
		cancel(context.DeadlineExceeded)
	})
	return ctx, func() {
		cancel(nil)
		if !timer.Stop() {
			<-ended
		}
	}
}

// recent is sync for callers that need only a view of about now. It does not wait for a long pass.
func (t *tail) recent(ctx context.Context) (*view, error) {
	if v := t.view.Load(); time.Since(v.taken) < freshFor {
		return v, nil
	}
	v, _, err := t.await(ctx, t.next(), needView)
	return v, err
}

// answers returns nil if the database does.
func (t *tail) answers(ctx context.Context) error {
	if time.Since(t.view.Load().taken) < freshFor {
		return nil
	}
	_, _, err := t.await(ctx, t.next(), needAnswer)
	return err
}

// await starts steps until a ticket from want on has met the need. passed says that a pass has met it.
func (t *tail) await(ctx context.Context, want ticket, n need) (v *view, passed bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &t.progress
	for p.met[n] < want {
		if ctx.Err() != nil {
			return nil, false, ctx.Err()
		}
		if p.stepping == 0 {
			t.startStep(ctx)
		}
		t.awaitNews(ctx)
	}
	return t.view.Load(), p.met[needPass] >= want && p.errs[needPass] == nil, p.errs[n]
}

// awaitNews is called with the lock, and gives it up meanwhile.
func (t *tail) awaitNews(ctx context.Context) {
	news := t.progress.news
	t.mu.Unlock()
	defer t.mu.Lock()
	select {
	case <-news:
	case <-ctx.Done():
	}
}

// startStep is called with the lock. Once Run has ended, a step lasts only as long as its caller.
func (t *tail) startStep(caller context.Context) {
	ctx := t.life
	if ctx.Err() != nil {
		ctx = caller
	}
	p := &t.progress
	p.begun++
	n := p.begun
	p.stepping = n
	go func() {
		began, before := time.Now(), t.view.Load()
		err := t.step(ctx)
		cancelled := err != nil && ctx.Err() != nil // which says nothing about the database
		if !cancelled {
			t.logOutcome(err)
			t.metrics.passed(ctx, began, before, t.view.Load(), err)
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		p.stepping = 0
		if cancelled {
			p.announce()
		} else {
			p.settle(n, needPass, err)
		}
	}()
}

// rest returns when the step that is running, if any, has ended.
func (t *tail) rest() {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.progress.stepping
	for n != 0 && t.progress.stepping == n {
		t.awaitNews(context.Background())
	}
}
