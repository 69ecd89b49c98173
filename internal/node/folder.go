package node

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/weirstream/weir/internal/overlay/transport"
)

// folderVersion covers the layout of the data folder. Each format in it has a version of its own too.
// Format 1 kept the logs in JetStream.
const folderVersion = 2

// folder is a data folder that this process alone has open. Its VERSION file is also its lock.
type folder struct {
	lock    *os.File
	version int
}

func openFolder(dir string) (_ *folder, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, &InputError{fmt.Errorf("make the data folder: %w", err)}
	}
	file, err := os.OpenFile(filepath.Join(dir, "VERSION"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, &InputError{fmt.Errorf("open the data folder: %w", err)}
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is in use by another weir node: stop that one, or use another --data folder", dir)
	} else if err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	text, err := io.ReadAll(io.LimitReader(file, 64))
	if err != nil {
		return nil, err
	}
	if len(text) == 0 {
		_, err = fmt.Fprintln(file, folderVersion)
		return &folder{file, folderVersion}, errors.Join(err, file.Sync())
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil:
		return nil, &InputError{fmt.Errorf("%s is not a Weir data folder: its VERSION file holds %q", dir, text)}
	case version > folderVersion:
		return nil, &InputError{fmt.Errorf("%s was written by a newer Weir (format %d; this one reads up to %d): upgrade the binary", dir, version, folderVersion)}
	}
	return &folder{file, version}, nil
}

// upgrade makes older releases refuse the folder, and so comes before any change to it. One byte is written in place,
// which a crash cannot tear.
func (f *folder) upgrade() error {
	if f.version == folderVersion {
		return nil
	}
	_, err := f.lock.WriteAt([]byte(strconv.Itoa(folderVersion)), 0)
	if err = errors.Join(err, f.lock.Sync()); err != nil {
		return fmt.Errorf("upgrade the data folder: %w", err)
	}
	return nil
}

// CheckFolder reports why a node could not open a data folder, if it could not.
func CheckFolder(dir string) error {
	opened, err := openFolder(dir)
	opened.close()
	return err
}

func (f *folder) close() {
	if f != nil {
		// Closing alone would leave the lock to a program that is just being started, which has a copy of the file.
		_ = syscall.Flock(int(f.lock.Fd()), syscall.LOCK_UN)
		f.lock.Close()
	}
}

// Dismissed closes if the running node turns out to be a clone. It is then cut off, and must be closed.
func (n *Node) Dismissed() <-chan struct{} { return n.transport.Dismissed() }

// CloneError says why a clone stops, and what to do.
func (n *Node) CloneError() error {
	return fmt.Errorf("%w: the node %s is already running from another copy of %s. To make this machine a node of its own, "+
		"empty that folder, and start with a new --name and --join TOKEN. To move the node here, stop the other copy first",
		transport.ErrClone, n.name, n.config.Dir)
}

// defaultName is the machine's short host name.
func defaultName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	if name := strings.Trim(regexp.MustCompile(`[^a-z0-9-]+`).ReplaceAllString(host, "-"), "-"); name != "" {
		return name
	}
	return "node"
}
