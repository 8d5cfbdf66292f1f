package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/pace"
)

// awaitReceipts returns once every known consumer and sink has passed the erasures so far. It prints those
// that have not, whenever that list changes.
func awaitReceipts(ctx context.Context, out io.Writer, f *feed.Feed, timeout time.Duration) error {
	position, err := f.Position(ctx)
	if err != nil {
		return err
	}
	var shown []string
	for deadline := time.Now().Add(timeout); ; {
		names, err := withoutReceipt(ctx, f, position)
		if err != nil {
			return err
		}
		if len(names) == 0 {
			_, err := fmt.Fprintln(out, "Every known consumer and sink has passed the erasure.")
			return err
		}
		if !slices.Equal(names, shown) {
			shown = names
			if _, err := fmt.Fprintln(out, "Waiting for:", strings.Join(names, ", ")); err != nil {
				return err
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the events are erased, but after %s these have not passed the erasure: %s; "+
				"'outfeed status' keeps listing them, and 'outfeed forget' removes one that is gone for good", timeout, strings.Join(names, ", "))
		}
		if err := pace.Sleep(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

func withoutReceipt(ctx context.Context, f *feed.Feed, position int64) (names []string, _ error) {
	consumers, err := f.Consumers(ctx)
	for _, c := range consumers {
		if c.PendingErasure == 0 || c.Checkpoint >= position {
			continue
		}
		name := fmt.Sprintf("%q", c.Name)
		if c.Owner != "" {
			name += fmt.Sprintf(" of token %q", c.Owner)
		}
		if c.Copies == 0 {
			name += " (not running)"
		}
		names = append(names, name)
	}
	return names, err
}
