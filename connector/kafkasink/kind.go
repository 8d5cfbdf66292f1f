package kafkasink

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/check"
)

// Kind is `kind: kafka`. It keeps its checkpoint in Kafka, and its dead letters in the Runner's database.
var Kind = connector.SinkKind[Config]{
	Name: "kafka",
	Check: func(s connector.Sink, c Config) error {
		if c.CheckpointTopic != "" {
			return nil
		}
		return c.checkCheckpointTopic(c.checkpointTopic(s.ID))
	},
	Open: func(_ context.Context, env connector.SinkEnv, c Config) (consumer.Sink, func(), error) {
		c.Logger = env.Logger
		sink, err := New(c)
		if err != nil {
			return nil, nil, err
		}
		sink.rename = env.Sink.Rename
		return sink, sink.Close, nil
	},
}

// Config describes a [Sink]. Brokers and Topic are required.
type Config struct {
	// Brokers are the HOST:PORT of some of the cluster's brokers.
	Brokers check.OneOrMore `json:"brokers" jsonschema:"HOST:PORT of one or more of the cluster's brokers."`
	// Topic gets the records. A "{type}" in it stands for the entity type.
	Topic string `json:"topic" jsonschema:"The topic. With a prefix and {type}, as in events.{type}, each entity type has its own."`
	// State adds each entity's current state to its records.
	State bool `json:"state,omitempty" jsonschema:"Adds each entity's current state to its records."`
	// Tombstones adds a record without a value after an event whose entity is gone, for compacted topics.
	Tombstones bool `json:"tombstones,omitempty" jsonschema:"Adds a record without a value after an event whose entity is gone, for compacted topics."`
	// CheckpointTopic is this sink's alone, and is also its transactional id: "_outfeed.TOPIC.NAME" by default.
	CheckpointTopic string `json:"checkpoint_topic,omitempty" jsonschema:"The topic of this sink's checkpoint, and its transactional id. Default: _outfeed.TOPIC.ID, with TYPE for {type}."`
	// Timeout is the deadline of each transaction: 30 s by default.
	Timeout time.Duration `json:"timeout,omitempty" jsonschema:"The longest that a transaction may take, up to 10m. Default: 30s."`
	// TLS is implied by any field of ClientTLS.
	TLS bool `json:"tls,omitempty" jsonschema:"Connects with TLS. Implied by ca, cert, key and server_name."`
	connector.ClientTLS
	SASL *SASL `json:"sasl,omitempty" jsonschema:"Signs in with a user and a password."`
	// Logger is slog.Default() by default, and under a Runner its own.
	Logger *slog.Logger `json:"-"`
}

// SASL says how to sign in.
type SASL struct {
	Mechanism string `json:"mechanism" jsonschema:"plain, scram-sha-256 or scram-sha-512."`
	User      string `json:"user" jsonschema:"The user's name."`
	Password  string `json:"password" jsonschema:"The user's password."`
}

// maxTimeout leaves room below the longest transaction that a broker allows by default.
const maxTimeout = 10 * time.Minute

// Validate reports what is wrong with c, without touching a network.
func (c Config) Validate() error {
	errs := []error{c.checkBrokers(), c.ClientTLS.Validate()}
	prefix, suffix, perType := strings.Cut(c.Topic, typeMark)
	switch {
	case perType && (!legalTopic(prefix+"x"+suffix) || prefix == "" || len(prefix+suffix) > maxFixedBytes):
		errs = append(errs, errors.New("topic: want a prefix and one {type}, as in events.{type}, with up to 200 letters, digits, dots, dashes and underscores"))
	case !perType && !legalTopic(c.Topic):
		errs = append(errs, errors.New("topic: "+wantTopic))
	}
	if c.CheckpointTopic != "" {
		errs = append(errs, c.checkCheckpointTopic(c.CheckpointTopic))
	}
	if c.Timeout < 0 || c.Timeout > maxTimeout {
		errs = append(errs, errors.New("timeout: want up to 10m"))
	}
	if c.SASL != nil {
		_, err := c.SASL.mechanism()
		errs = append(errs, err)
		if strings.EqualFold(c.SASL.Mechanism, "plain") && !c.secure() {
			errs = append(errs, check.Warning("sasl: plain sends the password as it is; set tls"))
		}
	}
	return errors.Join(errs...)
}

func (c Config) checkBrokers() error {
	if len(c.Brokers) == 0 {
		return errors.New("brokers: is empty")
	}
	for _, broker := range c.Brokers {
		host, port, _ := net.SplitHostPort(broker)
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 || host == "" || strings.ContainsAny(host, "/@, ") {
			return errors.New("brokers: want HOST:PORT, with no scheme; for several, a list")
		}
	}
	return nil
}

func (c Config) checkCheckpointTopic(topic string) error {
	prefix, suffix, perType := strings.Cut(c.Topic, typeMark)
	switch {
	case !legalTopic(topic):
		return errors.New("checkpoint_topic: " + wantTopic)
	case topic == c.Topic, perType && prefix != "" && strings.HasPrefix(topic, prefix) && strings.HasSuffix(topic, suffix):
		return errors.New("checkpoint_topic: could be a topic of events; give it another name")
	}
	return nil
}

func (c Config) secure() bool { return c.TLS || c.ClientTLS != connector.ClientTLS{} }
