package reader

import (
	"fmt"
	"slices"
	"strings"
	"time"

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

func (s *settings) readMeasure(r *spec.OptionReader) {
	r.Required("measure", RoundTrips)
	s.endless, s.call = true, &call{name: r.Choice("measure", "", RoundTrips, Load, Links), every: r.Duration("interval", defaultMeasureInterval)}
	if s.call.every < leastMeasureInterval {
		r.Fail("interval", fmt.Sprintf("the interval must be at least %s", leastMeasureInterval))
	}
	if format, given := s.frozen["format"]; given && format != "json" {
		r.Fail("format", "measurements have no format to choose")
	}
	// A node with no peers or no traffic has no rows, and must not hold back the others' windows for long.
	if _, given := s.frozen["idle_timeout"]; !given {
		s.frozen["idle_timeout"] = (2 * s.call.every).String()
	}
	all := measureColumns(s.call.name)
	for _, column := range s.columns {
		if all.Index(column.Name) < 0 {
			r.Fail("measure", fmt.Sprintf("%s has no column %s%s", s.call.name, column.Name, spec.Hint(column.Name, all.Names())))
		}
	}
	if len(s.columns) == 0 {
		s.columns = all
	}
}

// defaultWatermark returns the watermark of a source that declares none. Only measurements have one.
func (s *settings) defaultWatermark() *spec.Watermark {
	if i := s.columns.Index("time"); s.connector != "overlay" || i < 0 || s.columns[i].Type != batch.Timestamp {
		return nil
	}
	return &spec.Watermark{Column: "time", Allowance: measureAllowance}
}

// BuiltInNames returns the sources that need no declaration.
func BuiltInNames() []string {
	return []string{builtInPrefix + RoundTrips, builtInPrefix + Load, builtInPrefix + Links}
}

// BuiltIn returns such a source, checked. Every node reads it.
func BuiltIn(name string) (spec.Source, bool) {
	if name = strings.ToLower(name); !slices.Contains(BuiltInNames(), name) {
		return spec.Source{}, false
	}
	options := spec.Options{"connector": "overlay", "measure": strings.TrimPrefix(name, builtInPrefix)}
	source, err := Check(spec.Source{Name: name, Nodes: "*", Options: options}, Defaults{})
	return source, err == nil
}
