package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// mark is how far a SQLite feed had come at one moment.
type mark struct{ Feed, Epoch, Head, Stamp, Sequence int64 }

// witness remembers the furthest mark. Nothing inside a file shows that it was restored, so the mark is
// kept outside: in memory, and for the next process in a small file beside the database.
type witness struct {
	path string // empty for a database in memory
	keep bool   // whether this process writes the file

	mu          sync.Mutex
	mark, saved mark
}

func witnessPath(database, schema string) string { return database + "-" + schema + "-head" }

func loadWitness(ctx context.Context, d sqldb.DB) (*witness, error) {
	var database string
	err := sqldb.WhileBusy(ctx, func() error {
		return d.Pool.QueryRowContext(ctx, `select file from pragma_database_list where name = 'main'`).Scan(&database)
	})
	if err != nil || database == "" {
		return &witness{}, err
	}
	w := &witness{path: witnessPath(database, d.Schema)}
	stored, err := os.ReadFile(w.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the feed's last head: %w", err)
	}
	if len(stored) < binary.Size(w.mark) { // there is none yet
		return w, nil
	}
	_, err = binary.Decode(stored, binary.BigEndian, &w.mark)
	w.saved = w.mark
	return w, err
}

func (w *witness) furthest() mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.mark
}

// advance takes note of next, which was read while before was the furthest mark.
func (w *witness) advance(before, next mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mark == before || w.mark.Epoch == next.Epoch && w.mark.Sequence < next.Sequence {
		w.mark = next
	}
}

// save writes the mark in place and does not wait for the disk: an older one only sees less.
func (w *witness) save() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.keep || w.path == "" || w.mark == w.saved {
		return nil
	}
	err := w.write()
	if errors.Is(err, fs.ErrPermission) && os.Remove(w.path) == nil { // it was another user's
		err = w.write()
	}
	if err != nil {
		return fmt.Errorf("recording the feed's head: %w", err)
	}
	w.saved = w.mark
	return nil
}

func (w *witness) write() error {
	file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(binary.Write(file, binary.BigEndian, w.mark), file.Close())
}
