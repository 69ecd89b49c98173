package connector

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Matches is what a pattern finds.
type Matches struct {
	// Paths are sorted, and relative if the pattern is. They may name folders, or nothing that exists.
	Paths []string
	// Folders are those in which a new match could appear.
	Folders []string
}

// Glob expands *, ? and [...] within a name, and ** over any depth of folders. As in a shell, a wildcard does not
// match a leading dot, and ** does not follow links. On an error it still returns what it found.
func (f *Files) Glob(pattern string) (Matches, error) {
	pattern = filepath.Clean(pattern)
	if _, err := f.Stat(pattern); err == nil || !IsGlob(pattern) {
		return Matches{Paths: []string{pattern}, Folders: []string{filepath.Dir(pattern)}}, nil
	}
	dir, rest := pattern, []string(nil)
	for IsGlob(dir) {
		dir, rest = filepath.Dir(dir), slices.Insert(rest, 0, filepath.Base(dir))
	}
	if rest[len(rest)-1] == "**" {
		rest = append(rest, "*")
	}
	var found Matches
	err := f.expand(dir, rest, &found)
	slices.Sort(found.Paths)
	found.Paths = slices.Compact(found.Paths)
	return found, err
}

func (f *Files) expand(dir string, rest []string, found *Matches) error {
	if len(rest) == 0 {
		found.Paths = append(found.Paths, dir)
		return nil
	}
	entries, err := f.List(dir)
	if Absent(err) {
		return nil
	}
	found.Folders = append(found.Folders, dir)
	if rest[0] == "**" && err == nil {
		err = f.expand(dir, rest[1:], found)
	}
	for _, entry := range entries {
		name, next := entry.Name(), rest[1:]
		matched, _ := filepath.Match(rest[0], name)
		if rest[0] == "**" {
			matched, next = entry.IsDir(), rest
		}
		hidden := name[0] == '.' && !strings.HasPrefix(rest[0], ".")
		if !matched || hidden || len(next) > 0 && entry.Type().IsRegular() {
			continue
		}
		if failed := f.expand(filepath.Join(dir, name), next, found); err == nil {
			err = failed
		}
	}
	return err
}

// Absent reports whether an error says that there is no such file.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
