package connector

import (
	"context"
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/spec"
)

// ReadRegisteredName reads the option that names a source or a sink which a Go program has registered.
func ReadRegisteredName(r *spec.OptionReader) string {
	name := r.Required("name", "orders")
	if err := extension.CheckName(name); err != nil {
		r.Fail("name", err.Error())
	}
	return name
}

// registeredTarget is a sink that a Go program has registered.
type registeredTarget struct{ name, argument string }

func readRegisteredTarget(r *spec.OptionReader) registeredTarget {
	return registeredTarget{name: ReadRegisteredName(r), argument: r.Text("argument", "")}
}

func (t registeredTarget) open(host *Host, schema batch.Schema) (Sink, error) {
	function := host.Sinks[t.name]
	if function == nil {
		return nil, fmt.Errorf("the sink %s is not registered on node %s", t.name, host.Node)
	}
	p := registeredPublisher{function, extension.Delivery{Node: host.Node, Argument: t.argument}}
	return asSink(newMessageSink(host, encoding{name: "json"}, schema, func(context.Context) (publisher, error) { return p, nil }))
}

type registeredPublisher struct {
	function extension.Sink
	template extension.Delivery
}

func (p registeredPublisher) publish(ctx context.Context, messages []outgoing) error {
	d := p.template
	d.ID = groupID(messages)
	for _, m := range messages {
		d.Rows = append(d.Rows, m.body[:len(m.body):len(m.body)])
	}
	return extension.Guard(func() error {
		err := p.function(ctx, d)
		// A function that panics or is interrupted may have stored the rows.
		if err != nil && ctx.Err() == nil {
			setOutcome(messages, notTaken)
		}
		return err
	})
}

func (registeredPublisher) close() {}
