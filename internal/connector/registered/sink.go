package registered

import (
	"context"
	"fmt"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

// readName reads the option that names a source or a sink which a Go program has registered.
func readName(r *spec.OptionReader) string {
	name := r.Required("name", "orders")
	if err := extension.CheckName(name); err != nil {
		r.Fail("name", err.Error())
	}
	return name
}

// target is a sink that a Go program has registered.
type target struct{ name, argument string }

// ReadSink reads a sink's options.
func ReadSink(r *spec.OptionReader, _ spec.Sink) connector.Target {
	return target{name: readName(r), argument: r.Text("argument", "")}
}

func (t target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	function := host.Sinks[t.name]
	if function == nil {
		return nil, fmt.Errorf("the sink %s is not registered on node %s", t.name, host.Node)
	}
	p := publisher{function, extension.Delivery{Node: host.Node, Argument: t.argument}}
	return connector.NewMessageSink(host, format.NewEncoder("json", schema), func(context.Context) (connector.Publisher, error) { return p, nil }), nil
}

type publisher struct {
	function extension.Sink
	template extension.Delivery
}

func (p publisher) Publish(ctx context.Context, messages []connector.Message) error {
	d := p.template
	d.ID = connector.GroupID(messages)
	for _, m := range messages {
		d.Rows = append(d.Rows, m.Body)
	}
	return extension.Guard(func() error {
		err := p.function(ctx, d)
		// A function that panics or is interrupted may have stored the rows.
		if err != nil && ctx.Err() == nil {
			connector.SetOutcome(messages, connector.NotTaken)
		}
		return err
	})
}

func (publisher) Close() {}
