// Package connectors lists the connectors, and opens a script's sources and sinks with them.
package connectors

import (
	"slices"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/file"
	"github.com/weirstream/weir/internal/connector/generator"
	"github.com/weirstream/weir/internal/connector/http"
	"github.com/weirstream/weir/internal/connector/kafka"
	"github.com/weirstream/weir/internal/connector/mqtt"
	"github.com/weirstream/weir/internal/connector/nats"
	"github.com/weirstream/weir/internal/connector/prometheus"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/connector/registered"
	"github.com/weirstream/weir/internal/connector/socket"
	"github.com/weirstream/weir/internal/connector/stdio"
	"github.com/weirstream/weir/internal/connector/webhook"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// sources lists the connectors that can be read. The first is the default.
func sources() []reader.Connector {
	return []reader.Connector{
		{Name: "file", Read: file.ReadSource},
		{Name: "stdin", Read: stdio.ReadSource},
		{Name: "http", Read: http.ReadSource},
		{Name: "socket", Read: socket.ReadSource},
		{Name: "mqtt", Read: mqtt.ReadSource},
		{Name: "nats", Read: nats.ReadSource},
		{Name: "kafka", Read: kafka.ReadSource},
		{Name: "generator", Read: generator.ReadSource},
		{Name: "overlay", Read: registered.ReadMeasure},
		{Name: "go", Read: registered.ReadSource},
	}
}

type sinkConnector struct {
	name string
	read func(*spec.OptionReader, spec.Sink) connector.Target
}

// sinks lists the connectors that can be written. The first is the default.
func sinks() []sinkConnector {
	return []sinkConnector{
		{"file", file.ReadSink},
		{"stdout", stdio.ReadSink},
		{"webhook", webhook.ReadSink},
		{"mqtt", mqtt.ReadSink},
		{"kafka", kafka.ReadSink},
		{"nats", nats.ReadSink},
		{"prometheus", prometheus.ReadSink},
		{"go", registered.ReadSink},
	}
}

// CheckSource checks a source's options, and does no I/O. It writes the defaults into them, sets Endless, and fills
// Columns if the format fixes them. A fault in an option is a *spec.OptionError.
func CheckSource(source spec.Source, defaults reader.Defaults) (spec.Source, error) {
	s, err := reader.ReadSettings(source, defaults, sources())
	if err != nil {
		return source, err
	}
	return s.Fill(source), nil
}

func readSettings(source spec.Source) (*reader.Settings, error) {
	return reader.ReadSettings(source, reader.Defaults{}, sources())
}

// Stores reports whether a source's messages go through an inbox, so that every query sees one time of arrival.
func Stores(source spec.Source) bool {
	s, err := readSettings(source)
	return err == nil && s.Feed != nil
}

// BuiltIn returns a source that needs no declaration, checked.
func BuiltIn(name string) (spec.Source, bool) {
	source, found := registered.BuiltIn(name)
	source, err := CheckSource(source, reader.Defaults{})
	return source, found && err == nil
}

// CheckSink reports a fault in a sink's options, as a *spec.OptionError. It does no I/O.
func CheckSink(sink spec.Sink) error {
	_, err := readTarget(sink)
	return err
}

// OpenSink opens a sink for rows of a schema. It does not wait for the network.
func OpenSink(host *connector.Host, sink spec.Sink, schema batch.Schema) (connector.Sink, error) {
	target, err := readTarget(sink)
	if err != nil {
		return nil, err
	}
	return target.Open(host, schema)
}

func readTarget(sink spec.Sink) (connector.Target, error) {
	var names []string
	for _, c := range sinks() {
		names = append(names, c.name)
	}
	r := sink.Options.Reader()
	chosen := slices.Index(names, r.Choice("connector", names[0], names...))
	target := sinks()[chosen].read(r, sink)
	return target, r.Done()
}
