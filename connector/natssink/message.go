package natssink

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/structjson"
)

// A server hangs up on a client whose subject, with the rest of its line, exceeds 4 KiB.
const maxSubjectBytes = 2048

var validPrefix = regexp.MustCompile(`^[^.*>\pZ\pC]+(\.[^.*>\pZ\pC]+)*$`)

// body has the keys of `outfeed tail --json`.
type body struct {
	ID            int64             `json:"id"`
	Time          string            `json:"time"`
	EntityType    string            `json:"entity_type"`
	EntityID      string            `json:"entity_id"`
	EventType     string            `json:"event_type"`
	TenantID      string            `json:"tenant_id"`
	ContentType   string            `json:"content_type,omitempty"`
	Payload       json.RawMessage   `json:"payload,omitempty"`
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	Erased        bool              `json:"erased,omitempty"`
	StateStatus   string            `json:"state_status,omitempty"`
	State         json.RawMessage   `json:"state,omitempty"`
}

func newMessage(prefix, sender string, e consumer.Event) (*nats.Msg, error) {
	subject := prefix + "." + token(e.EntityType) + "." + token(e.Type)
	if len(subject) > maxSubjectBytes {
		return nil, errors.New("its types are too long for a subject")
	}
	content := body{
		ID: e.ID, Time: e.Time.UTC().Format("2006-01-02T15:04:05.000000Z"), EntityType: e.EntityType, EntityID: e.EntityID,
		EventType: e.Type, TenantID: e.TenantID, ContentType: e.ContentType, Metadata: e.Metadata, Erased: e.Erased,
		StateStatus: e.State.Status.String(),
	}
	if structjson.Valid(e.Payload) {
		content.Payload = e.Payload
	} else {
		content.PayloadBase64 = e.Payload
	}
	if e.State.Status == consumer.StateFound {
		content.State = e.State.JSON
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(content); err != nil {
		return nil, err
	}
	header := nats.Header{jetstream.MsgIDHeader: {messageID(subject, sender, e)}}
	return &nats.Msg{Subject: subject, Header: header, Data: bytes.TrimSpace(data.Bytes())}, nil
}

// messageID is the deduplication key, which a stream applies across all its subjects and publishers. The
// id alone would drop a new event that reuses it after a restore, another feed's event, and another
// sender's copy. So a digest follows it, of all that is fixed about the event, which its state is not.
func messageID(subject, sender string, e consumer.Event) string {
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q %d %q %q ", sender, subject, e.Time.UnixMicro(), e.EntityID, e.TenantID)
	_, _ = digest.Write(e.Payload)
	return fmt.Sprintf("%d-%x", e.ID, digest.Sum(nil)[:12])
}

// token makes any text one part of a subject, by percent-encoding.
func token(text string) string {
	if text == "" {
		return "%"
	}
	var b strings.Builder
	for i := range len(text) {
		if c := text[i]; c <= ' ' || c > '~' || strings.IndexByte(".*>%", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
