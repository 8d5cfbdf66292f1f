package kafkasink

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outfeed/outfeed/consumer"
)

const (
	// defaultBatchBytes is within Kafka's default for max.message.bytes.
	defaultBatchBytes = 1_000_012
	// maxBatchBytes is beyond any event, and within what a broker takes in a request.
	maxBatchBytes = 32 << 20
	// batchOverhead is the most that a batch of one record has beside its key and value.
	batchOverhead = 128
	// abortTimeout bounds the abort of a failed transaction. If it fails, the next producer aborts it.
	abortTimeout = 2 * time.Second
)

// producer holds a transactional id. After any failure it is closed, since only a new one's fencing
// settles what became of the transaction.
type producer struct {
	client *kgo.Client
	id     string
	// limits has the largest batch, an int32, that each topic takes.
	limits sync.Map
}

// newProducer fences every other producer with the id, and ends the transaction that it left open.
func newProducer(ctx context.Context, c Config, id string) (*producer, error) {
	p := &producer{id: id}
	var err error
	p.client, err = c.newClient(
		kgo.TransactionalID(id),
		kgo.TransactionTimeout(c.Timeout+dialTimeout),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(partitioner{checkpoints: id}),
		kgo.ProducerBatchMaxBytesFn(p.limit),
		kgo.AllowAutoTopicCreation(),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
	)
	if err != nil {
		return nil, err
	}
	if _, _, err := p.client.ProducerID(ctx); err != nil {
		p.client.Close()
		return nil, fmt.Errorf("taking the transactional id %s: %w", id, err)
	}
	return p, nil
}

// partitioner is Kafka's standard one, except that checkpoints keep to partition 0.
type partitioner struct{ checkpoints string }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if topic == p.checkpoints {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic(topic)
}

func (p *producer) limit(topic string) int32 {
	limit, known := p.limits.Load(topic)
	if !known {
		return defaultBatchBytes
	}
	return limit.(int32)
}

// learnLimit asks for a topic's limit, so that no batch of small records is refused for its size. A topic
// that is yet to be created, or whose settings the user may not read, is taken to have the default.
func (p *producer) learnLimit(ctx context.Context, topic string) error {
	if _, known := p.limits.Load(topic); known {
		return nil
	}
	setting, err := topicSetting(ctx, p.client, topic, "max.message.bytes")
	if err != nil && !errors.As(err, new(*kerr.Error)) {
		return fmt.Errorf("describing topic %s: %w", topic, err)
	}
	limit, err := strconv.ParseInt(setting, 10, 32)
	if err != nil {
		limit = defaultBatchBytes
	}
	p.limits.Store(topic, int32(min(max(limit, 512), maxBatchBytes)))
	return nil
}

// commit writes records and a checkpoint, which may be nil, in one transaction.
func (p *producer) commit(ctx context.Context, records []record, checkpoint *kgo.Record) error {
	topics := map[string]bool{}
	for i := range records {
		topics[records[i].Topic] = true
	}
	for topic := range topics {
		if err := p.learnLimit(ctx, topic); err != nil {
			return err
		}
	}
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	if err := p.produce(ctx, records, checkpoint); err != nil {
		p.abort(ctx)
		return err
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("committing the transaction: %w", err)
	}
	return nil
}

// produce returns once every record is acknowledged, or one has failed.
func (p *producer) produce(ctx context.Context, records []record, checkpoint *kgo.Record) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	settle := func(r *kgo.Record, err error) {
		if err != nil {
			fail(&refusal{r, err})
		}
	}
	for i := range records {
		p.client.Produce(ctx, &records[i].Record, settle)
	}
	if checkpoint != nil {
		p.client.Produce(ctx, checkpoint, settle)
	}
	err := p.client.Flush(ctx)
	refused, ok := errors.AsType[*refusal](context.Cause(ctx))
	switch {
	case ok:
		return p.explain(refused, records)
	case ctx.Err() != nil:
		return fmt.Errorf("producing: %w", context.Cause(ctx))
	}
	return err
}

// refusal is the first failure of a record.
type refusal struct {
	record *kgo.Record
	error
}

// explain blames an event only if its record cannot have failed for another's fault, since a broker
// refuses whole batches.
func (p *producer) explain(refused *refusal, records []record) error {
	topic := refused.record.Topic
	err := fmt.Errorf("producing to %s: %w", topic, refused.error)
	for i := range records {
		r := &records[i]
		if &r.Record != refused.record {
			continue
		}
		size := len(r.Key) + len(r.Value)
		alone := records[0].event == records[len(records)-1].event
		tooLarge := errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
		if tooLarge && (alone || size+batchOverhead > int(p.limit(topic))) {
			return consumer.Blame(*r.event, fmt.Errorf("its record has %d bytes: %w", size, err))
		}
		if alone && errors.Is(err, kerr.InvalidRecord) {
			return consumer.Blame(*r.event, err)
		}
	}
	return err
}

// abort lets readers go on, who wait for the end of an open transaction.
func (p *producer) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	if p.client.AbortBufferedRecords(ctx) == nil {
		_ = p.client.EndTransaction(ctx, kgo.TryAbort)
	}
}
