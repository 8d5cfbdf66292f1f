package kafkasink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/pace"
)

// checkpoints is a compacted topic, whose last committed record in partition 0 is the checkpoint. A
// consumer group's offsets would need no topic, but they expire after a week without a commit.
type checkpoints struct {
	client *kgo.Client
	topic  string

	// topicID tells the topic from an earlier one of its name.
	topicID [16]byte
	// last is the newest checkpoint that was read or written. Only records from next on can be newer.
	last consumer.Checkpoint
	next int64
}

// checkpointValue is a record's value.
type checkpointValue struct {
	EventID *int64 `json:"event_id"`
	Cursor  string `json:"cursor"`
}

const (
	readUncommitted, readCommitted = 0, 1
	// pollPause is the wait between two looks at something that a broker is finishing.
	pollPause = 20 * time.Millisecond
)

var errMalformedReply = errors.New("the broker's reply lacks the partition")

func (c *checkpoints) record(to consumer.Checkpoint) *kgo.Record {
	value, _ := json.Marshal(checkpointValue{&to.ID, to.Cursor}) // None of its fields can fail.
	return &kgo.Record{Topic: c.topic, Key: []byte("checkpoint"), Value: value}
}

// committed notes a record of this sink's, which readers see only a moment after its commit.
func (c *checkpoints) committed(to consumer.Checkpoint, record *kgo.Record) {
	c.last, c.next = to, record.Offset+1
}

// prepare creates the topic if it is missing, and refuses one that would forget the checkpoint.
func (c *checkpoints) prepare(ctx context.Context) error {
	policy, err := topicSetting(ctx, c.client, c.topic, "cleanup.policy")
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return c.create(ctx)
	}
	if err == nil && policy != "compact" {
		return fmt.Errorf("its cleanup.policy is %q, which would delete the checkpoint; set it to compact", policy)
	}
	return err
}

func (c *checkpoints) create(ctx context.Context) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: c.topic, NumPartitions: 1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "cleanup.policy", Value: new("compact")},
			{Name: "segment.bytes", Value: new("16777216")},
		},
	}}
	// The checkpoint must outlive the loss of a broker, whatever the cluster's default for new topics is.
	cluster, err := c.describe(ctx)
	if err != nil {
		return err
	}
	if len(cluster.Brokers) > 1 {
		request.Topics[0].ReplicationFactor = int16(min(3, len(cluster.Brokers)))
	}
	reply, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		err := kerr.ErrorForCode(topic.ErrorCode)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("creating it: %w", err)
		}
	}
	return nil
}

func (c *checkpoints) describe(ctx context.Context) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.topic}}
	return request.RequestWith(ctx, c.client)
}

// leader returns the broker of partition 0, or kerr.UnknownTopicOrPartition.
func (c *checkpoints) leader(ctx context.Context) (*kgo.Broker, error) {
	reply, err := c.describe(ctx)
	if err != nil {
		return nil, err
	}
	for _, topic := range reply.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return nil, err
		}
		if topic.TopicID != c.topicID {
			*c = checkpoints{client: c.client, topic: c.topic, topicID: topic.TopicID}
		}
		for _, partition := range topic.Partitions {
			if partition.Partition == 0 && partition.Leader >= 0 {
				return c.client.Broker(int(partition.Leader)), nil
			}
		}
	}
	return nil, kerr.LeaderNotAvailable
}

// load returns the last checkpoint that readers can see, or a later one of this sink's own.
func (c *checkpoints) load(ctx context.Context) (consumer.Checkpoint, error) {
	leader, err := c.leader(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		// If this broker is only behind, loadSettled finds the checkpoint before anything is produced.
		return consumer.Checkpoint{}, nil
	}
	if err != nil {
		return consumer.Checkpoint{}, err
	}
	end, err := c.end(ctx, leader, readCommitted)
	if err != nil {
		return consumer.Checkpoint{}, err
	}
	return c.readBack(ctx, leader, end)
}

// loadSettled is for a producer that has fenced all others. It waits until every transaction has ended.
func (c *checkpoints) loadSettled(ctx context.Context) (consumer.Checkpoint, error) {
	for {
		checkpoint, err := c.loadIfSettled(ctx)
		if !kerr.IsRetriable(err) || pace.Sleep(ctx, pollPause) != nil {
			return checkpoint, err
		}
	}
}

func (c *checkpoints) loadIfSettled(ctx context.Context) (consumer.Checkpoint, error) {
	leader, err := c.leader(ctx)
	if err != nil {
		return consumer.Checkpoint{}, err
	}
	written, err := c.end(ctx, leader, readUncommitted)
	if err != nil {
		return consumer.Checkpoint{}, err
	}
	end, err := c.end(ctx, leader, readCommitted)
	if err != nil {
		return consumer.Checkpoint{}, err
	}
	if end < written {
		return consumer.Checkpoint{}, kerr.UnstableOffsetCommit
	}
	return c.readBack(ctx, leader, end)
}

// end returns the offset after the last record that a reader with an isolation level gets.
func (c *checkpoints) end(ctx context.Context, leader *kgo.Broker, isolation int8) (int64, error) {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolation
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: c.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	reply, err := request.RequestWith(ctx, leader)
	if err != nil {
		return 0, err
	}
	if len(reply.Topics) == 0 || len(reply.Topics[0].Partitions) == 0 {
		return 0, errMalformedReply
	}
	found := reply.Topics[0].Partitions[0]
	return found.Offset, kerr.ErrorForCode(found.ErrorCode)
}

// readBack looks ever further back from end, since markers and aborted records may follow the checkpoint.
func (c *checkpoints) readBack(ctx context.Context, leader *kgo.Broker, end int64) (consumer.Checkpoint, error) {
	for until, span := end, int64(8); until > c.next; span *= 4 {
		from := max(c.next, until-span)
		record, err := c.lastRecord(ctx, leader, from, until)
		if err != nil {
			return consumer.Checkpoint{}, err
		}
		until = from
		if record == nil {
			continue
		}
		var value checkpointValue
		if json.Unmarshal(record.Value, &value) != nil || value.EventID == nil {
			return consumer.Checkpoint{}, fmt.Errorf("its record at offset %d is no checkpoint; the topic must be this sink's alone", record.Offset)
		}
		c.last = consumer.Checkpoint{ID: *value.EventID, Cursor: value.Cursor, Valid: true}
		break
	}
	c.next = max(c.next, end)
	return c.last, nil
}

// lastRecord returns the last committed record in a range of offsets, or nil.
func (c *checkpoints) lastRecord(ctx context.Context, leader *kgo.Broker, from, until int64) (last *kgo.Record, _ error) {
	for from < until {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset = from
		partition.PartitionMaxBytes = 1 << 20
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel = readCommitted
		request.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic, TopicID: c.topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		if len(reply.Topics) == 0 || len(reply.Topics[0].Partitions) == 0 {
			return nil, errors.Join(errMalformedReply, kerr.ErrorForCode(reply.ErrorCode))
		}
		options := kgo.ProcessFetchPartitionOpts{Topic: c.topic, Offset: from, IsolationLevel: kgo.ReadCommitted()}
		fetched, next := kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil {
			return nil, fetched.Err
		}
		if next <= from { // A throttled fetch is empty too, so this does not say that there is no record.
			return nil, fmt.Errorf("%w: the broker sent nothing from offset %d", kerr.OffsetNotAvailable, from)
		}
		for _, record := range fetched.Records {
			if record.Offset < until {
				last = record
			}
		}
		from = next
	}
	return last, nil
}
