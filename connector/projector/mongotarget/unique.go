package mongotarget

import (
	"context"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Writes that hand a unique value from one document to another cannot be repeated: the first document
// would ask for a value that the second has. So they go in separate requests, with progress stored between.

// uniqueFields are the top-level fields on which a collection's unique indexes, other than _id's, depend.
type uniqueFields struct {
	names []string
	// all says that any field may be among them.
	all bool
}

func (t *Target) uniqueFields(ctx context.Context) uniqueFields {
	var indexes []struct {
		Key     bson.D
		Unique  bool
		Partial bson.Raw `bson:"partialFilterExpression"`
	}
	cursor, err := t.documents.Indexes().List(ctx)
	if err == nil {
		err = cursor.All(ctx, &indexes)
	}
	// A user may have the right to write, but not to list indexes.
	unique := uniqueFields{all: err != nil}
	for _, index := range indexes {
		if !index.Unique || len(index.Key) == 1 && index.Key[0].Key == "_id" {
			continue
		}
		unique.all = unique.all || index.Partial != nil
		for _, field := range index.Key {
			unique.names = append(unique.names, topLevel(field.Key))
		}
	}
	return unique
}

func topLevel(path string) string {
	name, _, _ := strings.Cut(path, ".")
	return name
}

// freedBy reports whether a write can take a unique value away from a document.
func (u uniqueFields) freedBy(w write) bool {
	switch {
	case w.document != nil:
		return false
	case u.all:
		return true
	case w.deletes():
		return len(u.names) > 0
	}
	operators, _ := w.update.Elements() // translate encoded it
	for _, operator := range operators {
		argument, _ := operator.Value().DocumentOK()
		fields, _ := argument.Elements()
		for _, field := range fields {
			if slices.Contains(u.names, topLevel(field.Key())) || operator.Key() == "$rename" && len(u.names) > 0 {
				return true
			}
		}
	}
	return false
}

// repeatable returns how many of the first writes can safely run twice: at least one.
func (u uniqueFields) repeatable(writes []write) int {
	freed := false
	for i, w := range writes {
		frees := u.freedBy(w)
		// An update that changes a unique field goes first, since an earlier upsert may find its document by it.
		if i > 0 && !w.deletes() && (freed || frees) {
			return i
		}
		freed = freed || frees
	}
	return len(writes)
}

// deletedLater reports whether one of the writes that follow an insert deletes its document, so that
// nothing is lost without it. It recognises a filter that consists of the document's own values.
func deletedLater(document bson.Raw, later []write) bool {
	updated := false
	for _, w := range later {
		updated = updated || w.update != nil
		conditions, _ := w.filter.Elements()
		differs := func(c bson.RawElement) bool {
			return !c.Value().Equal(document.Lookup(c.Key())) || updated && c.Key() != "_id"
		}
		_, one := w.model.(*mongo.DeleteOneModel)
		if w.deletes() && (!one || len(conditions) > 0) && !slices.ContainsFunc(conditions, differs) {
			return true
		}
	}
	return false
}
