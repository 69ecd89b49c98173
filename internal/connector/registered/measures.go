package registered

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// What a node measures of the overlay. Each is also a built-in source, under its name after builtInPrefix.
const (
	RoundTrips = "round_trips"
	Load       = "load"
	Links      = "links"
)

const (
	builtInPrefix = "overlay_"

	defaultMeasureInterval, leastMeasureInterval = 2 * time.Second, 100 * time.Millisecond
	// measureAllowance is the time that a measurement may take from its stamp to its reader.
	measureAllowance = time.Second
)

func measureColumns(measure string) batch.Schema {
	return append(batch.Schema{{Name: "time", Type: batch.Timestamp}, {Name: "node", Type: batch.Text}}, map[string]batch.Schema{
		RoundTrips: {{Name: "peer", Type: batch.Text}, {Name: "rtt_ms", Type: batch.Double}, {Name: "peer_state", Type: batch.Text}},
		Load: {
			{Name: "cpu", Type: batch.Double}, {Name: "tasks", Type: batch.BigInt}, {Name: "backlog_bytes", Type: batch.BigInt},
			{Name: "sent_bytes_per_s", Type: batch.Double}, {Name: "received_bytes_per_s", Type: batch.Double},
		},
		Links: {
			{Name: "peer", Type: batch.Text}, {Name: "query", Type: batch.Text}, {Name: "relayed", Type: batch.Boolean},
			{Name: "bytes", Type: batch.BigInt}, {Name: "bytes_per_s", Type: batch.Double},
		},
	}[measure]...)
}

// ReadMeasure reads the options of a source whose connector is overlay.
func ReadMeasure(r *spec.OptionReader, s *reader.Settings) {
	r.Required("measure", RoundTrips)
	c := &call{name: r.Choice("measure", "", RoundTrips, Load, Links), every: r.Duration("interval", defaultMeasureInterval)}
	s.Endless, s.Open = true, c.open
	if c.every < leastMeasureInterval {
		r.Fail("interval", fmt.Sprintf("the interval must be at least %s", leastMeasureInterval))
	}
	if format, given := s.Options["format"]; given && format != "json" {
		r.Fail("format", "measurements have no format to choose")
	}
	// A node with no peers or no traffic has no rows, and must not hold back the others' windows for long.
	if _, given := s.Options["idle_timeout"]; !given {
		s.Options["idle_timeout"] = (2 * c.every).String()
	}
	all := measureColumns(c.name)
	for _, column := range s.Columns {
		if all.Index(column.Name) < 0 {
			r.Fail("measure", fmt.Sprintf("%s has no column %s%s", c.name, column.Name, spec.Hint(column.Name, all.Names())))
		}
	}
	if len(s.Columns) == 0 {
		s.Columns = all
	}
	if i := s.Columns.Index("time"); s.Watermark == nil && i >= 0 && s.Columns[i].Type == batch.Timestamp {
		s.Watermark = &spec.Watermark{Column: "time", Allowance: measureAllowance}
	}
	s.ReadShared(r)
}

// BuiltInNames returns the sources that need no declaration.
func BuiltInNames() []string {
	return []string{builtInPrefix + RoundTrips, builtInPrefix + Load, builtInPrefix + Links}
}

// BuiltIn returns such a source, unchecked. Every node reads it.
func BuiltIn(name string) (spec.Source, bool) {
	if name = strings.ToLower(name); !slices.Contains(BuiltInNames(), name) {
		return spec.Source{}, false
	}
	options := spec.Options{"connector": "overlay", "measure": strings.TrimPrefix(name, builtInPrefix)}
	return spec.Source{Name: name, Nodes: "*", Options: options}, true
}
