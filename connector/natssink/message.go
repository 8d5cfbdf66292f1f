package natssink

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/outfeed/outfeed/connector/internal/delivery"
	"github.com/outfeed/outfeed/consumer"
)

// A server hangs up on a client whose subject, with the rest of its line, exceeds 4 KiB.
const maxSubjectBytes = 2048

var validPrefix = regexp.MustCompile(`^[^.*>\pZ\pC]+(\.[^.*>\pZ\pC]+)*$`)

func newMessage(prefix, sender string, e consumer.Event) (*nats.Msg, error) {
	subject := prefix + "." + token(e.EntityType) + "." + token(e.Type)
	if len(subject) > maxSubjectBytes {
		return nil, errors.New("its types are too long for a subject")
	}
	header := nats.Header{jetstream.MsgIDHeader: {delivery.MessageID(sender, subject, &e)}}
	return &nats.Msg{Subject: subject, Header: header, Data: e.AppendJSON(nil)}, nil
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
