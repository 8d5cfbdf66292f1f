//go:build services

package connectors

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outfeed/outfeed/connector/kafkasink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/kafkakit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// kafka is one broker, which tests share because it is costly to start.
type kafka struct {
	addr string
	// proxy is the advertised address of a listener of its own.
	proxy *testkit.Proxy
	// secure wants TLS with a client's certificate, and SASL.
	secure string
	ca     *testkit.CA
}

func TestKafka(t *testing.T) {
	t.Parallel()
	proxied := testkit.FreeAddr(t)
	k := kafka{proxy: testkit.NewProxy(t, proxied), secure: testkit.FreeAddr(t), ca: testkit.NewCA(t)}
	var pair []byte
	cert, key := k.ca.Issue()
	for _, file := range []string{key, cert} {
		pem, err := os.ReadFile(file)
		feedkit.Must(t, err)
		pair = append(pair, pem...)
	}
	k.addr = kafkakit.Start(t, kafkakit.Cluster{
		Size: 1,
		Listeners: []kafkakit.Listener{
			{Name: "PROXIED", Protocol: "PLAINTEXT", Addr: proxied, Advertised: k.proxy.Addr},
			{Name: "SECURE", Protocol: "SASL_SSL", Addr: k.secure, Advertised: k.secure},
		},
		Settings: []string{
			"ssl.keystore.type=PEM", "ssl.keystore.location=" + testkit.WriteFile(t, "pair.pem", string(pair)),
			"ssl.truststore.type=PEM", "ssl.truststore.location=" + k.ca.File,
			"listener.name.secure.ssl.client.auth=required",
			"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			`listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="open-sesame";`,
			"listener.name.secure.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
			"listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		},
	})[0].Addr
	t.Run("suite", k.suite)
	t.Run("operations", k.operations)
	t.Run("console consumer", k.consoleConsumer)
	t.Run("fencing", k.fencing)
	t.Run("an unfinished transaction", k.unfinished)
	t.Run("sizes", k.sizes)
	t.Run("a checkpoint topic that forgets", k.forgetful)
	t.Run("TLS and SASL", k.signIn)
}

func kafkaDeliveries(t *testing.T, addr, topic string) func() []delivery {
	records := kafkakit.Follow(t, addr, topic)
	var history []delivery
	return func() []delivery {
		for _, record := range records()[len(history):] {
			var body struct{ Payload delivery }
			feedkit.Must(t, json.Unmarshal(record.Value, &body))
			history = append(history, body.Payload)
		}
		return history
	}
}

func (k kafka) suite(t *testing.T) {
	runSuite(t, func(*trouble) target {
		kafkakit.CreateTopic(t, k.addr, "suite", 4, 1)
		return target{
			sink:      fmt.Sprintf(`kind: kafka, config: { brokers: [%q], topic: suite }`, k.proxy.Addr),
			delivered: kafkaDeliveries(t, k.addr, "suite"),
			once:      true,
			proxies:   []*testkit.Proxy{k.proxy, k.proxy},
			stall:     func(bool) { k.proxy.Blackhole() },
		}
	})
}

func (k kafka) operations(t *testing.T) {
	t.Parallel()
	kafkakit.CreateTopic(t, k.addr, "operated", 2, 1, fmt.Sprint("max.message.bytes=", pickyBytes))
	runOperations(t, picky{
		sink:      fmt.Sprintf(`kind: kafka, config: { brokers: %q, topic: operated }`, k.addr),
		delivered: kafkaDeliveries(t, k.addr, "operated"),
		mend: func() {
			request := kmsg.NewPtrAlterConfigsRequest()
			request.Resources = []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "operated"}}
			reply, err := request.RequestWith(t.Context(), kafkakit.Client(t, k.addr))
			feedkit.Must(t, err)
			feedkit.Must(t, kerr.ErrorForCode(reply.Resources[0].ErrorCode))
		},
	})
}

// Kafka's own console producer shows where its partitioner puts each key.
func (k kafka) consoleConsumer(t *testing.T) {
	t.Parallel()
	const rooms = 10
	kafkakit.CreateTopic(t, k.addr, "hotel.room", 7, 1, "cleanup.policy=compact")
	p := newProducer(t, dbtest.SQLitePath(t))
	var keys string
	for i := range rooms {
		p.add(feed.Event{EntityType: "room", EntityID: fmt.Sprint(i), Type: "created", Payload: []byte(`{"beds":2}`)})
		keys += fmt.Sprintf("room:%d\tjava\n", i)
	}
	p.add(feed.Event{EntityType: "room", EntityID: "3", Type: "deleted"}, feed.Event{EntityType: "a b/é", EntityID: "1", Type: "created"})
	p.serve(`sinks: [{ id: s, kind: kafka, rename: { deleted: Closed }, config: { brokers: %q, topic: "hotel.{type}", tombstones: true } }]`, k.addr)
	produce := kafkakit.Tool(t, "org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", k.addr, "--topic", "hotel.room", "--property", "parse.key=true")
	produce.Stdin = strings.NewReader(keys)
	testkit.Start(t, produce).Output()
	output := testkit.Start(t, kafkakit.Tool(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", k.addr, "--include", `hotel\..*`,
		"--from-beginning", "--isolation-level", "read_committed", "--max-messages", fmt.Sprint(2*rooms+3),
		"--property", "print.key=true", "--property", "print.partition=true")).Output()

	partitions, values := map[string]string{}, map[string][]string{}
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		partition, key, value := fields[0], fields[1], fields[2]
		if other, seen := partitions[key]; seen && other != partition {
			t.Errorf("%s is in %s and %s", key, other, partition)
		}
		partitions[key] = partition
		if value != "java" {
			values[key] = append(values[key], value)
		}
	}
	closed := values["room:3"]
	if len(values) != rooms+1 || len(values["a b/é:1"])+len(values["a b/?:1"]) != 1 || len(closed) != 3 {
		t.Fatal(output)
	}
	if !strings.Contains(closed[0], `"payload":{"beds":2}`) || !strings.Contains(closed[1], `"event_type":"Closed"`) || closed[2] != "null" {
		t.Errorf("room 3 has %q", closed)
	}
}

func (k kafka) open(t *testing.T, cfg kafkasink.Config) *kafkasink.Sink {
	cfg.Brokers = []string{k.addr}
	sink, err := kafkasink.New(cfg)
	feedkit.Must(t, err)
	t.Cleanup(sink.Close)
	_, err = sink.Open(t.Context(), "sink")
	feedkit.Must(t, err)
	return sink
}

// step is the batch of the event with an id.
func step(id int64) consumer.Batch {
	e := consumer.Event{ID: id, EntityType: "counter", EntityID: "0", Payload: fmt.Appendf(nil, `{"N":%d}`, id)}
	return consumer.Batch{Events: []consumer.Event{e}, From: consumer.Checkpoint{ID: id - 1, Valid: id > 1}, To: consumer.Checkpoint{ID: id, Valid: true}}
}

// applies retries what a new topic or coordinator refuses at first.
func applies(t *testing.T, sink *kafkasink.Sink, b consumer.Batch) (err error) {
	testkit.Eventually(t, "the batch", func() bool {
		err = sink.Apply(t.Context(), b)
		return !kerr.IsRetriable(err)
	})
	return err
}

func expectSteps(t *testing.T, delivered func() []delivery, want ...delivery) {
	t.Helper()
	testkit.Eventually(t, "the records", func() bool { return slices.Contains(delivered(), want[len(want)-1]) })
	if got := delivered(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func (k kafka) fencing(t *testing.T) {
	t.Parallel()
	kafkakit.CreateTopic(t, k.addr, "fenced", 1, 1)
	cfg := kafkasink.Config{Topic: "fenced"}
	paused, successor := k.open(t, cfg), k.open(t, cfg)
	feedkit.Must(t, applies(t, paused, step(1)))
	feedkit.Must(t, applies(t, successor, step(2)))
	for _, attempt := range []string{"its old producer", "a new producer"} {
		if err := applies(t, paused, step(2)); !errors.Is(err, consumer.ErrMoved) {
			t.Errorf("with %s: %v", attempt, err)
		}
	}
	feedkit.Must(t, applies(t, paused, step(3)))
	expectSteps(t, kafkaDeliveries(t, k.addr, "fenced"), delivery{N: 1}, delivery{N: 2}, delivery{N: 3})
}

// A process dies with its records and checkpoints written, and nothing committed.
func (k kafka) unfinished(t *testing.T) {
	t.Parallel()
	kafkakit.CreateTopic(t, k.addr, "unfinished", 1, 1)
	cfg := kafkasink.Config{Topic: "unfinished", CheckpointTopic: "unfinished-at"}
	feedkit.Must(t, applies(t, k.open(t, cfg), step(1)))
	dead := kafkakit.Client(t, k.addr, kgo.TransactionalID(cfg.CheckpointTopic))
	feedkit.Must(t, dead.BeginTransaction())
	records := []*kgo.Record{{Topic: cfg.Topic, Value: []byte(`{"payload":{"N":99}}`)}}
	for range 50 {
		records = append(records, &kgo.Record{Topic: cfg.CheckpointTopic, Key: []byte("checkpoint"), Value: []byte(`{"event_id":99}`)})
	}
	feedkit.Must(t, dead.ProduceSync(t.Context(), records...).FirstErr())
	if stored, err := k.open(t, cfg).Load(t.Context(), "sink"); err != nil || stored.ID != 1 {
		t.Errorf("the checkpoint is %v: %v", stored, err)
	}
	feedkit.Must(t, applies(t, k.open(t, cfg), step(2)))
	expectSteps(t, kafkaDeliveries(t, k.addr, "unfinished"), delivery{N: 1}, delivery{N: 2})
}

// The topic's own limit counts, whether it is below or above the client's default.
func (k kafka) sizes(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{5_000, 1_300_000} {
		topic := fmt.Sprint("sizes-", limit)
		kafkakit.CreateTopic(t, k.addr, topic, 1, 1, fmt.Sprint("max.message.bytes=", limit))
		events := feedkit.Events("room", 200)
		events[50].Payload = fmt.Appendf(nil, "%q", strings.Repeat("x", limit-1000))
		events[100].Payload = fmt.Appendf(nil, "%q", strings.Repeat("x", limit))
		p := sinkkit.NewProducer(t, events...)
		p.Run(consumer.Config{DeadLetterAfter: 2, DeadLetters: p.Store()}, k.open(t, kafkasink.Config{Topic: topic})).AwaitCheckpoint(200)
		letters, err := p.Store().DeadLetters(t.Context(), "sink", 0, 10)
		feedkit.Must(t, err)
		records := kafkakit.Follow(t, k.addr, topic)
		testkit.Eventually(t, "the last record", func() bool {
			return slices.ContainsFunc(records(), func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Value), `{"id":200,`) })
		})
		if len(letters) != 1 || letters[0].Event.ID != 101 || len(records()) != 199 {
			t.Errorf("a limit of %d gave %d dead letters and %d records", limit, len(letters), len(records()))
		}
	}
}

func (k kafka) forgetful(t *testing.T) {
	t.Parallel()
	kafkakit.CreateTopic(t, k.addr, "forgetful", 1, 1)
	testkit.Eventually(t, "the topic", func() bool {
		return kafkakit.Client(t, k.addr).ProduceSync(t.Context(), &kgo.Record{Topic: "forgetful"}).FirstErr() == nil
	})
	err := applies(t, k.open(t, kafkasink.Config{Topic: "events", CheckpointTopic: "forgetful"}), step(1))
	if err == nil || !strings.Contains(err.Error(), "set it to compact") {
		t.Error(err)
	}
}

func (k kafka) signIn(t *testing.T) {
	t.Parallel()
	for mechanism, digest := range map[int8]func() hash.Hash{1: sha256.New, 2: sha512.New} {
		salted, err := pbkdf2.Key(digest, "open-sesame", []byte("salt"), 4096, digest().Size())
		feedkit.Must(t, err)
		request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
		request.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{Name: "ann", Mechanism: mechanism, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: salted}}
		_, err = request.RequestWith(t.Context(), kafkakit.Client(t, k.addr))
		feedkit.Must(t, err)
	}
	kafkakit.CreateTopic(t, k.addr, "secure", 1, 1)
	cert, key := k.ca.Issue()
	entry := func(id, mechanism, password string) string {
		return fmt.Sprintf("  - { id: %s, kind: kafka, config: { brokers: %q, topic: secure, ca: %q, cert: %q, key: %q, sasl: { mechanism: %s, user: ann, password: %s } } }\n",
			id, k.secure, k.ca.File, cert, key, mechanism, password)
	}
	p := newProducer(t, dbtest.SQLitePath(t))
	p.add(feed.Event{EntityType: "room", EntityID: "1", Type: "created"})
	r := p.serve("sinks:\n%s", entry("a", "plain", "open-sesame")+entry("b", "scram-sha-256", "open-sesame")+entry("c", "SCRAM-SHA-512", "open-sesame")+entry("wrong", "plain", "open-barley"))
	r.WaitFor("_outfeed.secure.wrong: SASL_AUTHENTICATION_FAILED")
	records := kafkakit.Follow(t, k.addr, "secure")
	testkit.Eventually(t, "a record from each", func() bool { return len(records()) == 3 })
	if strings.Contains(r.Stderr(), "open-") {
		t.Error("a password was logged")
	}
}

func TestKafkaLosesOneOfThreeBrokers(t *testing.T) {
	brokers := kafkakit.Start(t, kafkakit.Cluster{Size: 3})
	kafkakit.CreateTopic(t, brokers[0].Addr, "events", 6, 3)
	p := newProducer(t, dbtest.PostgresURL(t))
	p.serve(`sinks: [{ id: s, kind: kafka, config: { brokers: [%q, %q, %q], topic: events } }]`, brokers[0].Addr, brokers[1].Addr, brokers[2].Addr)
	rounds := 0
	add := func() {
		rounds++
		var events []feed.Event
		for entity := range entities {
			events = append(events, feed.Event{EntityType: "counter", EntityID: fmt.Sprint(entity), Type: "counted", Payload: fmt.Appendf(nil, `{"Entity":%d,"N":%d}`, entity, rounds)})
		}
		p.add(events...)
	}
	delivered := kafkaDeliveries(t, brokers[0].Addr, "events")
	flows := func(n int) {
		testkit.Eventually(t, "deliveries", func() bool {
			add()
			return len(delivered()) > n
		})
	}
	flows(0)

	// The worst to lose is the transaction's coordinator.
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey = 1, "_outfeed.events.s"
	coordinator, err := request.RequestWith(t.Context(), kafkakit.Client(t, brokers[0].Addr))
	feedkit.Must(t, err)
	add()
	brokers[coordinator.NodeID].Kill()
	delivered = kafkaDeliveries(t, brokers[(coordinator.NodeID+1)%3].Addr, "events")
	flows(rounds * entities)
	testkit.Eventually(t, "every event, once", func() bool {
		done, err := checkHistory(delivered(), rounds, true)
		feedkit.Must(t, err)
		return done
	})
}
