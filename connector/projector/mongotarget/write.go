package mongotarget

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/consumer"
)

const duplicateKey = 11000

// outageCodes are the write errors that come from the server's state rather than from the write: its
// network, time limits, locks, a shutdown, an election, a moved shard or a full disk.
var outageCodes = []int{6, 7, 24, 50, 63, 89, 91, 112, 133, 134, 150, 189, 262, 9001, 10107, 11600, 11601, 11602, 13388, 13435, 13436, 14031}

// write runs operations as one ordered bulk write, and returns how many are known to have run.
func (t *Target) write(ctx context.Context, operations []projector.Operation) (int, error) {
	var writes []mongo.WriteModel
	var owners []int // for each write, the index of its operation
	for i, operation := range operations {
		theirs, err := translate(operation)
		if err != nil {
			return 0, consumer.Blame(operation.Event, err)
		}
		writes, owners = append(writes, theirs...), append(owners, slices.Repeat([]int{i}, len(theirs))...)
	}

	var existing []int64
	defer func() {
		if len(existing) > 0 {
			t.log.WarnContext(ctx, "kept documents whose _id was inserted again", "documents", len(existing), "first_event", existing[0])
		}
	}()
	// After one insert that exists more are likely, and each costs a new request with all that follow it.
	for size := len(writes); len(writes) > 0; {
		n := min(size, len(writes))
		_, err := t.documents.BulkWrite(ctx, writes[:n])
		failed, ok := errors.AsType[mongo.BulkWriteException](err)
		switch {
		case err == nil:
			size *= 2
		case !ok || failed.WriteConcernError != nil || len(failed.WriteErrors) == 0:
			return owners[0], err
		default:
			failure := failed.WriteErrors[0]
			owner := owners[failure.Index]
			if exists, err := t.inserted(ctx, writes[failure.Index], failure.WriteError); err != nil {
				return owner, err
			} else if !exists && slices.Contains(outageCodes, failure.Code) {
				return owner, failure.WriteError
			} else if !exists {
				return owner, consumer.Blame(operations[owner].Event, failure.WriteError)
			}
			existing = append(existing, operations[owner].Event.ID)
			n, size = failure.Index+1, 4
		}
		writes, owners = writes[n:], owners[n:]
	}
	return len(operations), nil
}

// inserted reports whether write is an insert that failed because its _id is there already. The server
// may name any of the unique indexes that the document is in, so the error alone does not tell.
func (t *Target) inserted(ctx context.Context, write mongo.WriteModel, failure mongo.WriteError) (bool, error) {
	insert, ok := write.(*mongo.InsertOneModel)
	if !ok || failure.Code != duplicateKey {
		return false, nil
	}
	document, _ := insert.Document.(bson.Raw)
	err := t.documents.FindOne(ctx, bson.M{"_id": bson.M{"$eq": document.Lookup("_id")}}).Err()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return false, nil
	}
	return err == nil, err
}
