// Package consumer reads a feed from a checkpoint, and keeps reading through failures.
//
// [Run] is the loop: it connects, resumes, retries and reconnects. A [Sink] is where the events go and
// where the checkpoint is kept:
//
//   - To write to your own database, each event once, use gormsink.
//   - To send mail, call an API or cause any other effect, at least once, use effectsink.
//   - To keep a table equal to the producer's, with no handler, use mirror.
//   - For another target, implement [Sink].
//
// Copies of a consumer share a lease, or divide [Config.Shards] among them. [Store.Wait] waits until one has
// passed a [Position]. Package consumertest runs a handler against events in memory.
//
// [Dial] connects to one or several replicas of a producer. [Replay] sends a range of history to a sink
// and leaves its checkpoint alone. A [Store] shows and resets checkpoints, and lists, retries and drops
// dead letters.
package consumer
