package file

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/connector"
)

// entry is a file on disk.
type entry struct {
	path string
	info fs.FileInfo
}

func (e entry) id() connector.FileID { return connector.Identify(e.info) }

// sameAs reports whether two entries are one file at one path.
func (e entry) sameAs(other entry) bool { return e.path == other.path && e.id() == other.id() }

func byPath(a, b entry) int { return cmp.Compare(a.path, b.path) }

// IsGlob reports whether a path may match several files.
func IsGlob(path string) bool { return strings.ContainsAny(path, "*?[") }

// listing is what a pattern finds. Its paths are relative if the pattern is.
type listing struct {
	// files are the regular ones, sorted, and folders those in which another could appear.
	files, folders []entry
	// fault is why some may be missing.
	fault error
}

// list expands *, ? and [...] within a name, and ** over any depth of folders. As in a shell, a wildcard does not
// match a leading dot, and ** does not follow links.
func list(disk *connector.Files, pattern string) (l listing) {
	path, rest := filepath.Clean(pattern), []string(nil)
	info, err := disk.Stat(path)
	for err != nil && IsGlob(path) {
		path, rest = filepath.Dir(path), slices.Insert(rest, 0, filepath.Base(path))
	}
	if len(rest) == 0 {
		l.addFolder(disk, filepath.Dir(path))
	} else if rest[len(rest)-1] == "**" {
		rest = append(rest, "*")
	}
	if err == nil && !info.Mode().IsRegular() && !IsGlob(pattern) {
		_, _, err = disk.Open(path) // for its message
		l.fail(err)
	}
	l.expand(disk, path, rest)
	slices.SortFunc(l.files, byPath)
	l.files = slices.CompactFunc(l.files, func(a, b entry) bool { return a.path == b.path })
	return l
}

// expand adds what is below a path and matches the rest of the pattern's names.
func (l *listing) expand(disk *connector.Files, path string, rest []string) {
	if len(rest) == 0 {
		info, err := disk.Stat(path)
		if l.fail(err); err == nil && info.Mode().IsRegular() {
			l.files = append(l.files, entry{path, info})
		}
		return
	}
	entries, err := disk.List(path)
	if l.fail(err); connector.Absent(err) {
		return
	}
	l.addFolder(disk, path)
	if rest[0] == "**" && err == nil {
		l.expand(disk, path, rest[1:])
	}
	for _, e := range entries {
		name, next := e.Name(), rest[1:]
		matched, _ := filepath.Match(rest[0], name)
		if rest[0] == "**" {
			matched, next = e.IsDir(), rest
		}
		hidden := name[0] == '.' && !strings.HasPrefix(rest[0], ".")
		if matched && !hidden && (len(next) == 0 || !e.Type().IsRegular()) {
			l.expand(disk, filepath.Join(path, name), next)
		}
	}
}

func (l *listing) addFolder(disk *connector.Files, path string) {
	if info, err := disk.Stat(path); err == nil {
		l.folders = append(l.folders, entry{path, info})
	}
}

// fail keeps the first fault, other than that something is not there. err may be nil.
func (l *listing) fail(err error) {
	if l.fault == nil && !connector.Absent(err) {
		l.fault = err
	}
}

// findFiles returns the files that match a pattern, each once however many links it has, or an error if there is none.
func findFiles(files *connector.Files, pattern string) ([]entry, error) {
	l := list(files, pattern)
	seen := make(map[connector.FileID]bool, len(l.files))
	found := slices.DeleteFunc(l.files, func(e entry) bool {
		again := seen[e.id()]
		seen[e.id()] = true
		return again
	})
	if l.fault == nil && len(found) == 0 {
		return nil, missingError{pattern: pattern, real: files.Real(pattern)}
	}
	return found, l.fault
}

type missingError struct{ pattern, real string }

func (e missingError) Unwrap() error { return fs.ErrNotExist }

func (e missingError) Error() string {
	if e.real == e.pattern {
		return fmt.Sprintf("no file matches '%s'", e.pattern)
	}
	return fmt.Sprintf("no file matches '%s' (looked for %s)", e.pattern, e.real)
}
