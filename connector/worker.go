package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/status"
)

const longestRestartPause = 5 * time.Second

// job is a source or a sink.
type job interface {
	// settings returns its Source or Sink.
	settings() any
	// prepare does nothing once it has succeeded.
	prepare(ctx context.Context) error
	run(ctx context.Context) error
	release()
}

// worker keeps a job running, and holds what this replica knows of it.
type worker struct {
	role Role
	id   string
	log  *slog.Logger
	job  job
	// sink is the job, or nil for a source.
	sink *sink

	stop    context.CancelFunc
	running sync.WaitGroup
	// gone is closed once it has stopped for good, and released what it held.
	gone chan struct{}
	// predecessors had its id and are still stopping. It waits for them.
	predecessors []*worker

	mu       sync.Mutex
	signs    status.Signs
	account  Connector
	failures int64
}

func (r *Runner) newWorker(role Role, id, kind string) *worker {
	return &worker{
		role: role, id: id, log: r.config.Logger.With(string(role), id), stop: func() {}, gone: make(chan struct{}),
		signs: status.Signs{Down: true}, account: Connector{ID: id, Kind: kind, State: Down},
	}
}

func (w *worker) start(ctx context.Context) {
	ctx, w.stop = context.WithCancel(ctx)
	w.show(status.Signs{Standby: w.sink != nil}, nil)
	w.running.Go(func() {
		defer w.show(status.Signs{Down: true}, nil)
		if len(w.predecessors) > 0 {
			w.fail(errors.New("waiting for the connector that it replaces to stop"))
			awaitGone(ctx, w.predecessors)
		}
		if ctx.Err() != nil {
			return
		}
		if w.sink != nil {
			w.running.Go(func() { w.sink.serveReplays(ctx) })
		}
		w.supervise(ctx)
		<-ctx.Done()
	})
}

// retire stops it, and releases what it holds.
func (w *worker) retire() {
	defer close(w.gone)
	w.stop()
	w.running.Wait()
	_ = w.recovering(func() error { // which logs a panic
		w.job.release()
		return nil
	})
}

func (w *worker) isGone() bool {
	select {
	case <-w.gone:
		return true
	default:
		return false
	}
}

// awaitGone waits until workers that are being retired have gone, or ctx has ended.
func awaitGone(ctx context.Context, list []*worker) {
	for _, w := range list {
		select {
		case <-w.gone:
		case <-ctx.Done():
		}
	}
}

// supervise runs the job again after each failure. A permanent one ends a source. A sink is still opened
// anew, since the cause is mostly in its target, where an operator can mend it.
func (w *worker) supervise(ctx context.Context) {
	pauses := pace.Backoff(longestRestartPause)
	for {
		began := time.Now()
		err := w.recovering(func() error {
			if err := w.job.prepare(ctx); err != nil {
				return err
			}
			return w.job.run(ctx)
		})
		switch {
		case ctx.Err() != nil:
			if err != nil && !errors.Is(err, ctx.Err()) {
				w.log.Warn("did not stop cleanly", "error", err)
			}
			return
		case err == nil:
			w.show(status.Signs{Finished: true}, nil)
			return
		}
		w.fail(err)
		if fault.IsPermanent(err) && w.sink == nil {
			w.log.Error("stopped for good; fix the cause and restart", "error", err)
			return
		}
		if time.Since(began) > longestRestartPause {
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		w.log.Error("failed; retrying", "error", err, "after", pause.Round(time.Millisecond))
		if pace.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// recovering keeps a kind's panic from ending the process.
func (w *worker) recovering(work func() error) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			w.log.Error("panicked", "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}

// fail records that the job has ended with an error.
func (w *worker) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures++
	signs := status.Signs{Failing: true, Stopped: fault.IsPermanent(err)}
	if w.sink != nil {
		signs.Attempts = w.signs.Attempts + 1
	}
	w.showLocked(signs, err)
}

// show replaces the signs and, unless err is nil, the last error.
func (w *worker) show(signs status.Signs, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.showLocked(signs, err)
}

func (w *worker) showLocked(signs status.Signs, err error) {
	w.signs = signs
	if signs.Standby || signs.Down {
		w.account.Warning = ""
		w.account.Copy = status.Copy{}
	}
	state := signs.State()
	if state != w.account.State {
		w.account.State, w.account.Since = state, time.Now().UTC()
	}
	if err != nil {
		w.account.LastError, w.account.LastErrorAt = errorText(err), time.Now().UTC()
	}
}

// amend changes the parts of the account that are not its state.
func (w *worker) amend(change func(*Connector)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.account)
}

func (w *worker) describe() (account Connector, failures int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.account, w.failures
}

// errorText makes an error fit a text column. It is "" for nil.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return sqldb.Storable(reporting.Clip(err.Error()))
}
