package file

import (
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/weirstream/weir/internal/connector"
)

// entry is a file on disk.
type entry struct {
	path string
	info fs.FileInfo
}

func (e entry) id() connector.FileID { return connector.Identify(e.info) }

// listFiles returns the regular files that match a pattern. On an error it still returns those that it could see.
func listFiles(files *connector.Files, pattern string) (found []entry, folders []string, err error) {
	matches, err := files.Glob(pattern)
	for _, path := range matches.Paths {
		info, failed := files.Stat(path)
		if failed == nil && !info.Mode().IsRegular() && !connector.IsGlob(pattern) {
			_, _, failed = files.Open(path) // for its message
		}
		if failed == nil && info.Mode().IsRegular() {
			found = append(found, entry{path, info})
		} else if err == nil && failed != nil && !connector.Absent(failed) {
			err = failed
		}
	}
	return found, matches.Folders, err
}

// findFiles returns the files that match a pattern, each once however many links it has, or an error if there is none.
func findFiles(files *connector.Files, pattern string) ([]entry, error) {
	found, _, err := listFiles(files, pattern)
	seen := make(map[connector.FileID]fs.FileInfo, len(found))
	found = slices.DeleteFunc(found, func(e entry) bool {
		other := seen[e.id()]
		seen[e.id()] = e.info
		return other != nil && os.SameFile(other, e.info)
	})
	if err == nil && len(found) == 0 {
		err = missingError{pattern: pattern, real: files.Real(pattern)}
	}
	return found, err
}

type missingError struct{ pattern, real string }

func (e missingError) Unwrap() error { return fs.ErrNotExist }

func (e missingError) Error() string {
	if e.real == e.pattern {
		return fmt.Sprintf("no file matches '%s'", e.pattern)
	}
	return fmt.Sprintf("no file matches '%s' (looked for %s)", e.pattern, e.real)
}
