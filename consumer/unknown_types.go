package consumer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// longestTypePause bounds the time between two questions about a type that the producer does not know.
const longestTypePause = 30 * time.Second

// watchTypes keeps Status.Warning until the producer knows all of the consumer's types, or stop is called.
// An unknown type is no error, since it may yet get its first event.
func (l *loop) watchTypes(ctx context.Context) (stop func()) {
	if l.cfg.Service != "" || len(l.purpose.selection().Types) == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		var last string
		for pause := min(l.cfg.Heartbeat, time.Second); pace.Sleep(ctx, pause) == nil; pause = min(pause+pause/4, longestTypePause) {
			warning, err := l.unknownTypes(ctx)
			if refusal(err) {
				return
			}
			if err != nil {
				continue
			}
			if warning != last {
				l.update(func(s *Status) { s.Warning = warning })
			}
			if warning == "" {
				return
			}
			if warning != last {
				l.cfg.Logger.WarnContext(ctx, warning)
			}
			last = warning
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// unknownTypes names the consumer's types that the producer does not list, or returns "".
func (l *loop) unknownTypes(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, longestTypePause)
	defer cancel()
	client, types := pb.NewFeedServiceClient(pinned(l.conn)), l.purpose.selection().Types
	described, err := client.Describe(ctx, &pb.DescribeRequest{EntityTypes: types})
	if err == nil && len(described.GetTypes()) < len(types) { // One of the others may be what was meant.
		described, err = client.Describe(ctx, &pb.DescribeRequest{})
	}
	if err != nil {
		return "", err
	}
	known := described.GetTypes()
	var unknown []string
	for _, name := range types {
		if slices.ContainsFunc(known, func(t *pb.EntityType) bool { return t.GetName() == name }) {
			continue
		}
		text := fmt.Sprintf("%.64q", name)
		if i := slices.IndexFunc(known, func(t *pb.EntityType) bool { return strings.EqualFold(t.GetName(), name) }); i >= 0 {
			text += fmt.Sprintf(" (it has %.64q)", known[i].GetName())
		}
		unknown = append(unknown, text)
	}
	if len(unknown) == 0 {
		return "", nil
	}
	return "the producer has no table or event of type " + strings.Join(unknown, ", "), nil
}
