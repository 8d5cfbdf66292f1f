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

// write is an insert of a document, an update with a filter, or a deletion with a filter alone.
type write struct {
	model                    mongo.WriteModel
	document, filter, update bson.Raw
	// owner is the index of its operation.
	owner int
}

func (w write) deletes() bool { return w.document == nil && w.update == nil }

// run runs operations in order, and returns how many are known to have run. It calls reached with
// that number wherever those so far must not run again.
func (t *Target) run(ctx context.Context, operations []projector.Operation, reached func(n int) error) (int, error) {
	var writes []write
	for i, operation := range operations {
		theirs, err := translate(operation)
		if err != nil {
			return 0, consumer.Blame(operation.Event, err)
		}
		for _, w := range theirs {
			w.owner = i
			writes = append(writes, w)
		}
	}
	unique := uniqueFields{all: true}
	if unique.repeatable(writes) < len(writes) {
		unique = t.uniqueFields(ctx)
	}
	for len(writes) > 0 {
		n := unique.repeatable(writes)
		if done, err := t.bulk(ctx, operations, writes, n); err != nil {
			return done, err
		}
		writes = writes[n:]
		if len(writes) == 0 {
			break
		}
		if err := reached(writes[0].owner); err != nil {
			return writes[0].owner, err
		}
	}
	return len(operations), nil
}

// bulk runs the first count writes in order. With an error, it returns how many operations are known to have run.
func (t *Target) bulk(ctx context.Context, operations []projector.Operation, writes []write, count int) (int, error) {
	models := make([]mongo.WriteModel, count)
	for i := range models {
		models[i] = writes[i].model
	}
	var passed []int64
	defer func() {
		if len(passed) > 0 {
			t.log.WarnContext(ctx, "passed over inserts of documents that exist, or that conflict and are deleted later",
				"documents", len(passed), "first_event", passed[0])
		}
	}()
	// After one insert that exists more are likely, and each costs a new request with all that follow it.
	for size := count; len(models) > 0; {
		n := min(size, len(models))
		_, err := t.documents.BulkWrite(ctx, models[:n])
		failed, ok := errors.AsType[mongo.BulkWriteException](err)
		switch {
		case err == nil:
			size *= 2
		case !ok || failed.WriteConcernError != nil || len(failed.WriteErrors) == 0:
			return writes[0].owner, err
		default:
			failure := failed.WriteErrors[0]
			owner := writes[failure.Index].owner
			needless, err := t.needless(ctx, writes[failure.Index:], failure.WriteError)
			switch {
			case err != nil:
				return owner, err
			case slices.Contains(outageCodes, failure.Code):
				return owner, failure.WriteError
			case !needless:
				return owner, consumer.Blame(operations[owner].Event, failure.WriteError)
			}
			passed = append(passed, operations[owner].Event.ID)
			n, size = failure.Index+1, 4
		}
		models, writes = models[n:], writes[n:]
	}
	return 0, nil
}

// needless reports whether the first write is an insert that met a conflict, and whose document is there
// already or would not stay. The server may name any of the unique indexes that the document is in, so
// the error alone does not tell.
func (t *Target) needless(ctx context.Context, writes []write, failure mongo.WriteError) (bool, error) {
	document := writes[0].document
	if document == nil || failure.Code != duplicateKey {
		return false, nil
	}
	err := t.documents.FindOne(ctx, bson.M{"_id": bson.M{"$eq": document.Lookup("_id")}}).Err()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return deletedLater(document, writes[1:]), nil
	}
	return err == nil, err
}
