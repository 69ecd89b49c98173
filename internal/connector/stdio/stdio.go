// Package stdio reads standard input and named pipes, and writes standard output and devices.
package stdio

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/spec"
)

// ReadSource reads the options of the connector stdin.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Path = "-"
	s.ReadFollow(r, false)
	s.ReadShared(r)
}

// Pipes is a node's inputs that can be read only once. It is safe for concurrent use.
type Pipes struct {
	host *connector.Host
	mu   sync.Mutex
	all  map[string]*Pipe
}

// NewPipes opens nothing until a source asks for it.
func NewPipes(host *connector.Host) *Pipes { return &Pipes{host: host, all: map[string]*Pipe{}} }

// Of returns the pipe that a source reads, or nil.
func (ps *Pipes) Of(s *reader.Settings) (*Pipe, error) {
	name, host := "stdin", ps.host
	open := func() (io.ReadCloser, error) { return io.NopCloser(host.Stdin), nil }
	switch {
	case s.IsStdin() && host.Stdin == nil:
		return nil, errors.New("a node has no standard input: read a file, or send the rows to a source with connector = 'http'")
	case s.IsStdin():
	case s.Path == "" || host.Files.Confined():
		return nil, nil
	default:
		name = host.Expand(s.Path)
		if info, err := host.Files.Stat(name); err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) == 0 {
			return nil, nil //nolint:nilerr // it is no pipe
		}
		open = func() (io.ReadCloser, error) { return host.Files.OpenFile(name, os.O_RDONLY) }
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.all[name] == nil {
		ps.all[name] = newPipe(name, open)
	}
	return ps.all[name], nil
}

// Close stops reading the pipes.
func (ps *Pipes) Close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.all {
		p.close()
	}
}
