// Package kafkakit runs Apache Kafka on loopback, for tests and benchmarks.
package kafkakit

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// Broker is one node, which is a KRaft controller too.
type Broker struct {
	*testkit.Process
	// ID is its node id, and Addr its plaintext listener.
	ID   int32
	Addr string
}

// Listener is one more for a cluster of one broker.
type Listener struct{ Name, Protocol, Addr, Advertised string }

// Cluster says what to start.
type Cluster struct {
	Size      int
	Listeners []Listener
	// Settings are lines of server.properties.
	Settings []string
	// Fast gives the brokers Java's optimizing compiler, which pays only in a long run.
	Fast bool
}

// Tool returns a command that runs one of Kafka's main classes, in a JVM that is cheap to start.
func Tool(t testing.TB, args ...string) *exec.Cmd {
	flags := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-Xmx384m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
	return exec.Command(testkit.Program(t, "kafka"), append(flags, args...)...)
}

// Start returns once every broker serves.
func Start(t testing.TB, c Cluster) []Broker {
	t.Helper()
	var controllers, voters []string
	for id := range c.Size {
		controllers = append(controllers, testkit.FreeAddr(t))
		voters = append(voters, fmt.Sprint(id, "@", controllers[id]))
	}
	brokers := make([]Broker, c.Size)
	files := make([]string, c.Size)
	formats := make([]*testkit.Process, c.Size)
	for id := range brokers {
		brokers[id] = Broker{ID: int32(id), Addr: testkit.FreeAddr(t)}
		settings := c.settings(brokers[id], controllers[id]) + fmt.Sprintf("\nlog.dirs=%s\ncontroller.quorum.voters=%s\n", t.TempDir(), strings.Join(voters, ","))
		files[id] = testkit.WriteFile(t, "server.properties", settings)
		formats[id] = testkit.Start(t, Tool(t, "kafka.tools.StorageTool", "format", "--cluster-id", "b3V0ZmVlZC10ZXN0cy0wMQ", "--config", files[id]))
	}
	for id := range brokers {
		await(t, formats[id].Exited)
		formats[id].Output()
		args := []string{"-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info", "kafka.Kafka", files[id]}
		if c.Fast {
			args = append([]string{"-XX:TieredStopAtLevel=4"}, args...)
		}
		brokers[id].Process = testkit.Start(t, Tool(t, args...))
	}
	const started = "Kafka Server started"
	for _, broker := range brokers {
		await(t, func() bool { return broker.Exited() || strings.Contains(broker.Stderr(), started) })
		broker.WaitFor(started)
	}
	return brokers
}

// await gives a JVM on a busy machine more time than other programs get.
func await(t testing.TB, done func() bool) {
	deadline := time.Now().Add(3 * testkit.Patience)
	for !done() && time.Now().Before(deadline) && t.Context().Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
}

func (c Cluster) settings(b Broker, controller string) string {
	listeners := "CONTROLLER://" + controller + ",PLAINTEXT://" + b.Addr
	advertised := "PLAINTEXT://" + b.Addr
	protocols := "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT"
	for _, l := range c.Listeners {
		listeners += "," + l.Name + "://" + l.Addr
		advertised += "," + l.Name + "://" + l.Advertised
		protocols += "," + l.Name + ":" + l.Protocol
	}
	all, most := strconv.Itoa(c.Size), strconv.Itoa(c.Size/2+1)
	return strings.Join(append([]string{
		fmt.Sprint("node.id=", b.ID),
		"process.roles=broker,controller",
		"controller.listener.names=CONTROLLER",
		"listeners=" + listeners,
		"advertised.listeners=" + advertised,
		"listener.security.protocol.map=" + protocols,
		"min.insync.replicas=" + most,
		"offsets.topic.num.partitions=1",
		"offsets.topic.replication.factor=" + all,
		"transaction.state.log.num.partitions=1",
		"transaction.state.log.replication.factor=" + all,
		"transaction.state.log.min.isr=" + most,
		"group.initial.rebalance.delay.ms=0",
		"log.cleaner.dedupe.buffer.size=4194304",
		"num.network.threads=1",
		"num.io.threads=4",
	}, c.Settings...), "\n")
}

// Client returns a client that lasts as long as the test.
func Client(t testing.TB, addr string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.MetadataMinAge(100*time.Millisecond))...)
	feedkit.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// CreateTopic creates a topic with settings, each as NAME=VALUE.
func CreateTopic(t testing.TB, addr, name string, partitions int32, replicas int16, settings ...string) {
	t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	reply, err := request.RequestWith(t.Context(), Client(t, addr))
	feedkit.Must(t, err)
	feedkit.Must(t, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
}

// Follow returns a function that lists the committed records of a topic that have arrived so far.
func Follow(t testing.TB, addr, topic string) func() []*kgo.Record {
	client := Client(t, addr, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond))
	var records []*kgo.Record
	return func() []*kgo.Record {
		records = append(records, client.PollFetches(nil).Records()...) //nolint:staticcheck // Without a context it does not wait.
		return records
	}
}
