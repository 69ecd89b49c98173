package node

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/weirstream/weir/internal/atomicfile"
	"github.com/weirstream/weir/internal/reporting"
)

// silentReports stores the last reports of nodes that have stopped answering, so that their counters and losses do not
// vanish when this node restarts. It writes only when a node falls silent or is back. Its zero value stores nothing.
type silentReports struct {
	path  string
	nodes []string
}

func (s *silentReports) open(dir string) (reports map[string]reporting.Report, err error) {
	s.path = filepath.Join(dir, "unreachable.json")
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &reports)
	s.nodes = slices.Sorted(maps.Keys(reports))
	return reports, err
}

// keep stores those of the reports that are stale. If it fails, as on a full disk, the next call tries again.
func (s *silentReports) keep(reports map[string]reporting.Report) {
	silent := maps.Clone(reports)
	maps.DeleteFunc(silent, func(_ string, r reporting.Report) bool { return !r.Stale })
	nodes := slices.Sorted(maps.Keys(silent))
	if s.path == "" || slices.Equal(nodes, s.nodes) {
		return
	}
	if data, err := json.Marshal(silent); err == nil && atomicfile.Write(s.path, data, true) == nil {
		s.nodes = nodes
	}
}
