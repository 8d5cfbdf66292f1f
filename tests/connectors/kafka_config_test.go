package connectors

import "testing"

func TestMistakesInAKafkaSinksConfig(t *testing.T) {
	const (
		reaching = "kind: kafka, config: { brokers: '127.0.0.1:1', "
		sound    = reaching + "topic: events, "
	)
	expectMistakes(t, [][2]string{
		{"kind: kafka, config: { topic: events }", "brokers: is required"},
		{"kind: kafka, config: { topic: events, brokers: [] }", "brokers: is empty"},
		{"kind: kafka, config: { topic: events, brokers: '127.0.0.1:1,127.0.0.1:2' }", "brokers: want HOST:PORT"},
		{"kind: kafka, config: { topic: events, brokers: 'kafka://ann:hunter2@127.0.0.1:1' }", "brokers: want HOST:PORT"},
		{reaching + "state: true }", "topic: is required"},
		{reaching + "topic: 'my events' }", "topic: want up to 249"},
		{reaching + "topic: '..' }", "topic: want up to 249"},
		{reaching + "topic: __consumer_offsets }", "topic: want up to 249"},
		{reaching + "topic: 'events.{tenant}' }", "topic: want up to 249"},
		{reaching + "topic: '{type}' }", "topic: want a prefix"},
		{reaching + "topic: 'a.{type}.{type}' }", "topic: want a prefix"},
		{reaching + "topic: '_{type}' }", "checkpoint_topic: could be a topic of events"},
		{sound + "checkpoint_topic: events }", "checkpoint_topic: could be a topic of events"},
		{sound + "checkpoint_topic: 'a/b' }", "checkpoint_topic: want up to 249"},
		{sound + "timeout: 1h }", "timeout: want up to 10m"},
		{sound + "sasl: { mechanism: gssapi, user: ann, password: hunter2 } }", "sasl.mechanism: want plain"},
		{sound + "sasl: { mechanism: scram-sha-256, user: ann } }", "sasl.password: is required"},
	})
}
