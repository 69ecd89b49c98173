// Package file reads the files that match a path, following them through rotation, and appends rows to a file.
package file

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/spec"
)

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Path = r.Required("path", "logs/*.log")
	if _, err := filepath.Match(s.Path, ""); err != nil {
		r.Fail("path", fmt.Sprintf("the path '%s' has an unclosed [: write [[] for the character itself", s.Path))
	}
	s.ReadFollow(r, s.Defaults.Follow && !s.IsStdin())
	s.Seeks = !s.IsStdin()
	s.ReadShared(r)
}

// Sources is what a node's file sources have in common. It is safe for concurrent use.
type Sources struct {
	host    *connector.Host
	watcher watcher
	groups  reader.Groups
}

// NewSources takes nothing from the system until a file is followed.
func NewSources(host *connector.Host) *Sources {
	return &Sources{host: host, watcher: watcher{folders: map[string]int{}, checks: map[string]context.CancelFunc{}}}
}

// Poll does without the system's announcements of changes. Call it before Open.
func (ss *Sources) Poll() { ss.watcher.disabled = true }

// Close stops watching.
func (ss *Sources) Close() { ss.watcher.close() }
