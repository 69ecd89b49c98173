package connector

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ErrNotAllowed means that a path leads out of the folders that a node allows.
var ErrNotAllowed = errors.New("the path is outside the folders that this node allows (see --allow-path)")

// noWait keeps the opening of a named pipe from blocking.
const noWait = syscall.O_NONBLOCK

// Files opens the paths that scripts name. It is safe for concurrent use.
type Files struct {
	base     string
	confined bool
	roots    []*os.Root // each opened by its real path
	denied   []string
}

// AnyFiles allows every path. A relative one starts at baseDir.
func AnyFiles(baseDir string) *Files {
	if abs, err := filepath.Abs(baseDir); err == nil {
		baseDir = abs
	}
	return &Files{base: baseDir}
}

// AllowedFiles allows only what is under dirs, once symbolic links are followed. A relative path starts at the first.
func AllowedFiles(dirs []string) (*Files, error) {
	f := &Files{confined: true}
	for _, dir := range dirs {
		root, err := os.OpenRoot(AnyFiles(".").Real(dir))
		if err != nil {
			f.Close()
			return nil, fmt.Errorf("allow %s: %w", dir, err)
		}
		f.roots = append(f.roots, root)
	}
	if len(f.roots) > 0 {
		f.base = f.roots[0].Name()
	}
	return f, nil
}

// Deny shuts out a folder inside the allowed ones, such as the node's own data. Call it before any other method.
func (f *Files) Deny(dir string) { f.denied = append(f.denied, AnyFiles(".").Real(dir)) }

// Close releases the allowed folders.
func (f *Files) Close() {
	for _, root := range f.roots {
		root.Close()
	}
}

// Confined reports whether only some folders are allowed.
func (f *Files) Confined() bool { return f.confined }

func (f *Files) abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(f.base, path)
}

// Real returns the absolute path with symbolic links followed, as far as it exists.
func (f *Files) Real(path string) string {
	path = f.abs(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(f.Real(parent), filepath.Base(path))
	}
	return path
}

// confine finds the allowed folder that holds path. Links are followed first, because os.Root refuses every absolute
// link; the root then guards against one that changes meanwhile.
func (f *Files) confine(path string) (root *os.Root, inside string, err error) {
	resolved := f.Real(path)
	for _, dir := range f.denied {
		if _, ok := under(dir, resolved); ok {
			return nil, "", ErrNotAllowed
		}
	}
	for _, root := range f.roots {
		if inside, ok := under(root.Name(), resolved); ok {
			return root, inside, nil
		}
	}
	return nil, "", ErrNotAllowed
}

func under(dir, path string) (string, bool) {
	inside, err := filepath.Rel(dir, path)
	return inside, err == nil && filepath.IsLocal(inside)
}

// within runs an operation on path, directly or through its root. Errors name the path as the script wrote it.
func within[T any](f *Files, path string, free func(string) (T, error), rooted func(*os.Root, string) (T, error)) (value T, err error) {
	if !f.confined {
		value, err = free(f.abs(path))
	} else if root, inside, refused := f.confine(path); refused != nil {
		err = refused
	} else {
		value, err = rooted(root, inside)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return value, err
}

// Stat describes a file, following links.
func (f *Files) Stat(path string) (fs.FileInfo, error) {
	return within(f, path, os.Stat, (*os.Root).Stat)
}

// OpenFile opens a file of any kind.
func (f *Files) OpenFile(path string, flag int) (*os.File, error) {
	const mode = 0o666
	return within(f, path,
		func(path string) (*os.File, error) { return os.OpenFile(path, flag, mode) },
		func(root *os.Root, path string) (*os.File, error) { return root.OpenFile(path, flag, mode) })
}

// Open opens a regular file for reading.
func (f *Files) Open(path string) (*os.File, fs.FileInfo, error) {
	return f.OpenRegular(path, os.O_RDONLY)
}

// OpenRegular opens a file, and refuses one that is not regular.
func (f *Files) OpenRegular(path string, flag int) (*os.File, fs.FileInfo, error) {
	file, err := f.OpenFile(path, flag|noWait)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = fmt.Errorf("%s is a folder: name the files in it, as in '%s'", path, filepath.Join(path, "*"))
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file", path)
	default:
		return file, info, nil
	}
	file.Close()
	return nil, nil, err
}

// MakeFolder makes a folder, and any above it.
func (f *Files) MakeFolder(path string) error {
	_, err := within(f, path,
		func(path string) (bool, error) { return true, os.MkdirAll(path, 0o777) },
		func(root *os.Root, path string) (bool, error) { return true, root.MkdirAll(path, 0o777) })
	return err
}

// SyncFolders syncs a folder and each one above it, as far as they may be opened. Not every system can sync a folder.
func (f *Files) SyncFolders(dir string, sync func(*os.File) error) {
	for dir, below := f.Real(dir), ""; dir != below; dir, below = filepath.Dir(dir), dir {
		if folder, err := f.OpenFile(dir, os.O_RDONLY); err == nil {
			_ = sync(folder)
			folder.Close()
		}
	}
}

// List returns a folder's entries, in no order.
func (f *Files) List(dir string) ([]fs.DirEntry, error) {
	return readFolder(f, dir, (*os.File).ReadDir)
}

// Names is List for a caller that needs no more than names. It spares a system call for each entry.
func (f *Files) Names(dir string) ([]string, error) {
	return readFolder(f, dir, (*os.File).Readdirnames)
}

func readFolder[T any](f *Files, dir string, read func(*os.File, int) ([]T, error)) ([]T, error) {
	folder, err := f.OpenFile(dir, os.O_RDONLY|noWait)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return read(folder, -1)
}

// Absent reports whether an error says that there is no such file.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
