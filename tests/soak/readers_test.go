package soak

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/outfeed/outfeed/internal/fault"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

var plaintext = grpc.WithTransportCredentials(insecure.NewCredentials())

// reader records sessions in the test's own process.
type reader struct {
	name, entityType string
	// visit reads for as long as it can or likes. It is called again and again.
	visit func(ctx context.Context, r *reader)
	stop  func()

	mu       sync.Mutex
	sessions []session
}

// start begins a session.
func (r *reader) start() {
	r.beginSession()
	r.resume()
}

// resume goes on with the session after stop.
func (r *reader) resume() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			r.visit(ctx, r)
			time.Sleep(20 * time.Millisecond)
		}
	})
	r.stop = func() { cancel(); running.Wait() }
}

func (r *reader) beginSession() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sessions = append(r.sessions, session{reader: r.name, entityType: r.entityType})
}

// rewind ends the session, whose reader was told that its history is lost, and begins another.
func (r *reader) rewind() {
	r.with(func(s *session) { s.rewound = true })
	r.beginSession()
}

func (r *reader) with(use func(current *session)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use(&r.sessions[len(r.sessions)-1])
}

func (r *reader) see(e event) { r.with(func(s *session) { s.seen = append(s.seen, e) }) }

func (r *reader) lastID() (id int64) {
	r.with(func(s *session) {
		if len(s.seen) > 0 {
			id = s.seen[len(s.seen)-1].ID
		}
	})
	return id
}

// awaits reports whether the current session comes to see a token.
func (r *reader) awaits(token string) bool {
	return within(func() (seen bool) {
		r.with(func(s *session) {
			seen = slices.ContainsFunc(s.seen, func(e event) bool { return e.EntityID == token })
		})
		return seen
	})
}

// onAnyReplica gives call a new connection. Its context ends when alive has not been called for two seconds.
func onAnyReplica(ctx context.Context, addrs []string, call func(ctx context.Context, conn *grpc.ClientConn, alive func())) {
	conn, err := grpc.NewClient(addrs[rand.IntN(len(addrs))], plaintext)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(2*time.Second, cancel)
	defer silence.Stop()
	call(ctx, conn, func() { silence.Reset(2 * time.Second) })
}

// plainReader is a client of the published contract, which resumes from its last id.
func plainReader(addrs []string) *reader {
	return &reader{name: "the subscribeEvents client", entityType: plain, visit: func(ctx context.Context, r *reader) {
		onAnyReplica(ctx, addrs, func(ctx context.Context, conn *grpc.ClientConn, alive func()) {
			stream, err := outfeedv1.NewEventServiceClient(conn).SubscribeEvents(ctx, &outfeedv1.EventSubscribeRequest{
				Types: []*outfeedv1.EventTypeSubscribeRequest{{TypeName: plain, StartingId: r.lastID()}}, IncludePastEvents: true,
			})
			for err == nil {
				var e *outfeedv1.EventResponse
				if e, err = stream.Recv(); err == nil {
					r.see(event{e.GetId(), e.GetEntityType(), e.GetEntityId()})
					alive()
				}
			}
			if errors.Is(fault.FromStatus(err), fault.ErrRewound) {
				r.rewind()
			}
		})
	}}
}

// sseReader reads Server-Sent Events, and resumes from its last event's id rather than from a cursor.
func sseReader(addrs []string) *reader {
	return &reader{name: "the SSE client", entityType: plain, visit: func(ctx context.Context, r *reader) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		silence := time.AfterFunc(2*time.Second, cancel)
		defer silence.Stop()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addrs[rand.IntN(len(addrs))]+"/v1/events?type="+plain, nil)
		if err != nil {
			return
		}
		request.Close = true
		request.Header.Set("Accept", "text/event-stream")
		request.Header.Set("Last-Event-ID", strconv.FormatInt(r.lastID(), 10))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); silence.Reset(2 * time.Second) {
			var data struct { // an event or a problem
				ID         int64
				EntityType string `json:"entity_type"`
				EntityID   string `json:"entity_id"`
				Reason     string
			}
			switch err := json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data: ")), &data); {
			case err != nil: // another field, or half a line
			case data.Reason == fault.ErrRewound.Reason:
				r.rewind()
				return
			case data.ID > 0:
				r.see(event{data.ID, data.EntityType, data.EntityID})
			}
		}
	}}
}

// slowReader takes one small batch of the pruned type at a time, so that retention overtakes it in
// mid-replay. It starts again after each typed error, and calls expired for those of retention.
func slowReader(addrs []string, expired func()) *reader {
	var cursor string
	return &reader{name: "the slow client", entityType: pruned, visit: func(ctx context.Context, r *reader) {
		onAnyReplica(ctx, addrs, func(ctx context.Context, conn *grpc.ClientConn, _ func()) {
			stream, err := outfeedv1.NewFeedServiceClient(conn).Subscribe(ctx, &outfeedv1.SubscribeRequest{
				Filter: &outfeedv1.Filter{EntityTypes: []string{pruned}}, Start: &outfeedv1.SubscribeRequest_Cursor{Cursor: cursor},
				MaxBatchEvents: 5, UntilHead: true,
			})
			var response *outfeedv1.SubscribeResponse
			for err == nil && len(response.GetEvents()) == 0 {
				response, err = stream.Recv()
			}
			for _, e := range response.GetEvents() {
				r.see(event{e.GetId(), e.GetEntityType(), e.GetEntityId()})
				cursor = response.GetCursor()
			}
			switch err = fault.FromStatus(err); {
			case errors.Is(err, fault.ErrRewound):
				r.with(func(s *session) { s.rewound = true })
			case errors.Is(err, fault.ErrExpired):
				expired()
			default:
				return
			}
			cursor = ""
			r.beginSession()
		})
		time.Sleep(200 * time.Millisecond)
	}}
}
