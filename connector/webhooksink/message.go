package webhooksink

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/outfeed/outfeed/connector/internal/delivery"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/eventjson"
)

// maxBatchBytes keeps a request with several events within what nginx accepts by default.
const maxBatchBytes = 1 << 20

// message is what one request carries.
type message struct {
	id   string
	body []byte
	// events counts those in the body.
	events int
}

// packer makes the messages of one sender.
type packer struct {
	sink, sender string
	format       Format
	arrays       bool
}

func (c Config) contentType() string {
	switch {
	case c.Format != CloudEvents:
		return "application/json"
	case c.MaxBatch > 1:
		return "application/cloudevents-batch+json"
	}
	return "application/cloudevents+json"
}

// pack returns a message with the first event, and as many of the next as fit.
func (p packer) pack(events []consumer.Event) message {
	if !p.arrays {
		id := p.id(&events[0])
		return message{id: id, body: p.appendEvent(nil, id, &events[0]), events: 1}
	}
	m := message{body: []byte{'['}}
	ids := sha256.New()
	for i := range events {
		id := p.id(&events[i])
		longer := append(p.appendEvent(m.body, id, &events[i]), ',')
		if i > 0 && len(longer) > maxBatchBytes {
			break
		}
		m.body = longer
		m.events++
		ids.Write([]byte(id))
	}
	m.body[len(m.body)-1] = ']'
	m.id = fmt.Sprintf("%d-%x", events[0].ID, ids.Sum(nil)[:12])
	return m
}

func (p packer) id(e *consumer.Event) string {
	return delivery.MessageID(p.sender, e.EntityType+"\x00"+e.Type, e)
}

// attributes are a CloudEvent without its data.
type attributes struct {
	SpecVersion     string         `json:"specversion"`
	ID              string         `json:"id"`
	Source          string         `json:"source"`
	Type            string         `json:"type"`
	Subject         string         `json:"subject,omitempty"`
	Time            eventjson.Time `json:"time"`
	DataContentType string         `json:"datacontenttype"`
}

func (p packer) appendEvent(out []byte, id string, e *consumer.Event) []byte {
	if p.format != CloudEvents {
		return e.AppendJSON(out)
	}
	object, _ := json.Marshal(attributes{ // None of its fields can fail.
		SpecVersion:     "1.0",
		ID:              id,
		Source:          "/outfeed/" + url.PathEscape(p.sink),
		Type:            attribute(e.EntityType + "." + e.Type),
		Subject:         attribute(e.EntityID),
		Time:            eventjson.Time(e.Time),
		DataContentType: "application/json",
	})
	out = append(out, object[:len(object)-1]...)
	out = append(out, `,"data":`...)
	return append(e.AppendJSON(out), '}')
}

// attribute percent-encodes what CloudEvents forbids in a string or its SDKs trim, and the percent sign.
func attribute(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '%' || r == ' ' || !unicode.IsPrint(r) {
			b.WriteString(url.PathEscape(string(r)))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
