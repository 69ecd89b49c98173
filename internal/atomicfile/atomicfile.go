// Package atomicfile replaces files so that a crash leaves the old content or the new, never a mixture.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// DraftSuffix ends the name of a file that is being written, and which a crash may leave behind.
const DraftSuffix = ".new"

// Write replaces the file at path, readable by its owner alone. With durable, it is on disk when Write returns.
func Write(path string, data []byte, durable bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.OpenFile(path+DraftSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = draft.Write(data); err == nil {
		err = Rename(draft, path, durable)
	}
	if err != nil {
		draft.Close()
		os.Remove(draft.Name())
	}
	return err
}

// Rename closes a finished draft, and puts it in the place of the file at path.
func Rename(draft *os.File, path string, durable bool) (err error) {
	if durable {
		err = draft.Sync()
	}
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return err
	}
	if !durable || runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
