package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// closedFile is in the store's folder from a clean stop until the next start.
const closedFile = "closed"

// dropStaleIndexes removes JetStream's indexes unless it stopped cleanly. They can be minutes old, and it would take the
// files that have been trimmed since for lost data. It builds them again from the records.
func dropStaleIndexes(dir string) error {
	if err := os.Remove(filepath.Join(dir, closedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	indexes, err := fs.Glob(os.DirFS(dir), "jetstream/*/streams/*/msgs/index.db")
	for _, index := range indexes {
		err = errors.Join(err, os.Remove(filepath.Join(dir, index)))
	}
	return err
}

// markClosed may fail, as on a full disk. The next start then only takes longer.
func markClosed(dir string) { _ = os.WriteFile(filepath.Join(dir, closedFile), nil, 0o600) }
