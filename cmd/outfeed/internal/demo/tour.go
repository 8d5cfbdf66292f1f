package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// beat is the pause after each line, for the eye.
const beat = 300 * time.Millisecond

// script tells the story. After its first error, each step does nothing.
type script struct {
	*demo
	ctx context.Context
	err error

	client outfeedv1.EventServiceClient
	stream outfeedv1.EventService_SubscribeEventsClient
	last   int64
}

func (d *demo) tour(ctx context.Context) error {
	t := &script{demo: d, ctx: ctx}
	t.do(func() error { return d.startFeed(ctx) })
	t.do(func() error { return d.startPair(ctx) })
	t.say("A real feed on SQLite: gRPC at %s, HTTP at http://%s", d.file.GRPC.Bind, d.file.HTTP.Bind)

	t.heading("1. The tenants service writes its table. Triggers commit an event with each change.")
	t.save("acme", "Acme", "Welcome to Acme")
	t.save("globex", "Globex", "Hello from Globex")
	t.save("initech", "Initech", "Good morning")

	t.heading("2. A subscriber replays the history, and fetches each entity's state.")
	t.subscribe()
	t.receive(3)

	t.heading("3. It stays on for what comes next. So does the i18n service, which mirrors the table.")
	t.save("acme", "Acme", "Ahoy, Acme")
	t.receive(1)
	t.askI18n("acme", "Ahoy, Acme")

	t.heading("4. The feed goes down. The table keeps changing, and i18n answers from its own copy.")
	t.do(func() error { d.stopFeed(); return nil })
	t.loseStream()
	t.save("acme", "Acme", "Welcome back")
	t.do(func() error { return d.db.Delete(&tenant{ID: "initech"}).Error })
	t.line("tenants", "delete initech")
	t.askI18n("acme", "Ahoy, Acme")

	t.heading("5. The feed is back. Both resume where they were, and miss nothing.")
	t.do(func() error { return d.startFeed(ctx) })
	t.subscribe()
	t.receive(2)
	t.askI18n("acme", "Welcome back")

	t.heading("The table keeps changing. Try these in another terminal:")
	t.say("%s", d.commands())
	t.say("The dashboard is at http://%s. Ctrl-C ends the demo and removes its files.", d.file.HTTP.Bind)
	for n := 1; t.err == nil; n++ {
		t.do(func() error { return d.change(n) })
		t.pause(time.Second)
	}
	return t.err
}

func (d *demo) commands() string {
	program := os.Args[0]
	if strings.Contains(program, "go-build") {
		program = "go run ./cmd/outfeed"
	} else if strings.ContainsAny(program, " '\"$\\&;()") {
		program = "'" + strings.ReplaceAll(program, "'", `'\''`) + "'"
	}
	return strings.NewReplacer("OUTFEED", program, "GRPC", d.file.GRPC.Bind, "HTTP", d.file.HTTP.Bind, "TENANTS", d.tenantsURL, "I18N", d.i18nURL).Replace(
		`  OUTFEED tail --addr GRPC --state
  OUTFEED replay --addr GRPC --entity acme
  OUTFEED get --addr GRPC 1
  curl http://HTTP/v1/events/1/state
  curl -X PUT TENANTS/tenants/acme -d '{"name": "Acme", "messages": {"sign_in": "Come aboard"}}'
  curl I18N/tenants/acme/messages
  grpcurl -plaintext -d '{"includePastEvents": true}' GRPC outfeed.v1.EventService/subscribeEvents
`)
}

// change leaves acme to the user.
func (d *demo) change(n int) error {
	names := []string{"Globex", "Hooli", "Initech", "Umbrella"}
	greetings := []string{"Hello", "Bonjour", "Moin", "Olá", "Hej"}
	name := names[n%len(names)]
	t := newTenant(strings.ToLower(name), name, greetings[n%len(greetings)])
	if n%7 == 0 {
		return d.db.Delete(t).Error
	}
	return save(d.db, t)
}

func (t *script) do(step func() error) {
	if t.err == nil {
		t.err = step()
	}
}

func (t *script) pause(d time.Duration) {
	t.do(func() error { return pace.Sleep(t.ctx, d) })
}

func (t *script) say(format string, args ...any) {
	t.do(func() error {
		_, err := fmt.Fprintf(t.stdout, format+"\n", args...)
		return err
	})
}

func (t *script) heading(text string) {
	if terminal.Is(t.stdout) && os.Getenv("NO_COLOR") == "" {
		text = "\x1b[1m" + text + "\x1b[0m"
	}
	t.pause(beat)
	t.say("\n%s", text)
	t.pause(beat)
}

func (t *script) line(who, format string, args ...any) {
	t.say("   %-10s  %s", who, terminal.Printable(fmt.Sprintf(format, args...)))
	t.pause(beat)
}

func (t *script) save(id, name, welcome string) {
	t.do(func() error { return save(t.db, newTenant(id, name, welcome)) })
	t.line("tenants", "save %s, welcome = %q", id, welcome)
}

// subscribe uses the published contract, as a client in any language would.
func (t *script) subscribe() {
	t.do(func() error {
		conn, err := t.dial()
		if err != nil {
			return err
		}
		t.client = outfeedv1.NewEventServiceClient(conn)
		t.stream, err = t.client.SubscribeEvents(t.ctx, &outfeedv1.EventSubscribeRequest{
			Types: []*outfeedv1.EventTypeSubscribeRequest{{TypeName: "tenant", StartingId: t.last}}, IncludePastEvents: true,
		})
		return err
	})
	t.line("subscriber", "subscribeEvents, startingId %d", t.last)
}

func (t *script) receive(events int) {
	for range events {
		t.do(func() error {
			e, err := t.stream.Recv()
			if err != nil {
				return err
			}
			answer, err := t.client.GetEvent(t.ctx, &outfeedv1.StateRequest{Id: e.GetId()})
			if err != nil {
				return err
			}
			state := answer.GetError().GetType()
			if fields := answer.GetContent().GetFields(); state == "" {
				welcome := fields["messages"].GetStructValue().GetFields()["welcome"].GetStringValue()
				state = fmt.Sprintf("name = %q, welcome = %q", fields["name"].GetStringValue(), welcome)
			}
			t.last = e.GetId()
			t.line("subscriber", "#%d %-7s %-7s → %s", e.GetId(), e.GetEventType(), e.GetEntityId(), state)
			return t.err
		})
	}
}

func (t *script) loseStream() {
	var lost error
	for t.err == nil && lost == nil {
		_, lost = t.stream.Recv()
	}
	t.line("subscriber", "cut off after #%d: %v", t.last, fault.FromStatus(lost))
}

// askI18n shows the service's answer, once it has a wording.
func (t *script) askI18n(id, wording string) {
	path := "/tenants/" + id + "/messages"
	var body []byte
	for ; t.err == nil && !strings.Contains(string(body), wording); t.pause(50 * time.Millisecond) {
		t.do(func() error {
			response, err := http.Get(t.i18nURL + path)
			if err != nil {
				return err
			}
			defer func() { _ = response.Body.Close() }()
			body, err = io.ReadAll(response.Body)
			return err
		})
	}
	t.line("i18n", "%s → %s", id, strings.TrimSpace(string(body)))
}
