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
// [Dial] connects to one or several replicas of a producer. [Replay] sends a range of history to a sink
// and leaves its checkpoint alone. A [Store] shows and resets checkpoints, and lists, retries and drops
// dead letters.
package consumer
