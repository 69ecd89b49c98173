package node

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/connector/program"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/membership"
)

const (
	// throwawayPatience is how long a node that lasts one run waits for a program that fails on everything.
	throwawayPatience = 2 * time.Second
	// refusalLife outlasts a consumer's pause between attempts.
	refusalLife = 5 * time.Second
)

// attachExtensions lends the node's extensions to the query.
func (in *instance) attachExtensions() {
	set, runners := in.node.config.Extensions, map[string]*program.Runner{}
	for name, command := range set.Programs {
		runners[name] = in.newRunner(name, command)
	}
	in.query.Attach(operator.Outside{Aggregates: set.Aggregates, Operators: set.Operators, Pipe: func(name string, lines []byte) (extension.Piped, error) {
		if runners[name] == nil {
			return extension.Piped{}, errors.New("it is not declared on this node")
		}
		return runners[name].Pipe(in.ctx, lines)
	}})
}

func (in *instance) newRunner(name string, command []string) *program.Runner {
	log := in.node.log.With("query", in.query.Name, "program", name)
	var loggedAt atomic.Int64
	runner := &program.Runner{Command: command, Timeout: program.DefaultTimeout}
	runner.Failed = func(err error) {
		if now := time.Now().Unix(); loggedAt.Swap(now) != now {
			log.Warn("a program has failed, and its batch will be run again", "error", err)
		}
	}
	runner.Stalled = func(err error) {
		if err == nil {
			in.stall.Store(nil)
		} else {
			in.stallOn(fmt.Errorf("the program %s fails whatever its input: %w", name, err), time.Time{})
		}
	}
	if in.node.config.Throwaway {
		runner.Patience = throwawayPatience
	}
	return runner
}

// stall is why a query cannot go on here. It holds until it is cleared, or else until the time given.
type stall struct {
	cause string
	until time.Time
}

func (in *instance) stallOn(cause error, until time.Time) {
	if in.stalled() == "" {
		in.node.log.Error("a query is waiting", "query", in.query.Name, "error", cause)
	}
	in.stall.Store(&stall{cause.Error(), until})
}

func (in *instance) stalled() string {
	if s := in.stall.Load(); s != nil && (s.until.IsZero() || time.Now().Before(s.until)) {
		return s.cause
	}
	return ""
}

func (in *instance) lacks(needs []extension.Need) error {
	if need, lacks := in.node.config.Extensions.Offers().Lacks(needs); lacks {
		return fmt.Errorf("it has no %s: %s", need, need.Fix())
	}
	return nil
}

// checkHost refuses a free task that calls an extension which is not here. Its consumer asks again until the home has
// moved it.
func (in *instance) checkHost() error {
	err := in.lacks(in.query.RootNeeds())
	if err != nil {
		in.stallOn(err, time.Now().Add(refusalLife))
	}
	return err
}

// holdSource keeps a source that lacks an extension from reading. Its input waits for a restart that has it, which is
// better than failing the query for all other nodes.
func (in *instance) holdSource(input int) error {
	needs := sourceNeeds(in.query.Query, input, in.local)
	if in.retired {
		// It reads no more, so replacing the query is a way out. It only merges the partial aggregates that it holds.
		needs = slices.DeleteFunc(needs, func(need extension.Need) bool { return need.Kind != extension.AggregateKind })
	}
	if err := in.lacks(needs); err != nil {
		in.stallOn(err, time.Time{})
		<-in.ctx.Done()
	}
	return in.ctx.Err()
}

// sourceNeeds returns what a node must have to read an input. A local query has its root and its sink there too.
func sourceNeeds(q *plan.Query, input int, local bool) []extension.Need {
	needs := append(q.EdgeNeeds(input), connectorNeeds(extension.SourceKind, q.Inputs[input].Source.Options)...)
	if local || q.PerNode {
		needs = append(needs, q.RootNeeds()...)
	}
	if local && q.Sink != nil {
		needs = append(needs, connectorNeeds(extension.SinkKind, q.Sink.Options)...)
	}
	return needs
}

func connectorNeeds(kind extension.Kind, options spec.Options) []extension.Need {
	if name, registered := extension.Connector(options); registered {
		return []extension.Need{{Kind: kind, Name: name}}
	}
	return nil
}

// checkExtensions refuses a query that some node would have to run without an extension.
func (c *compiler) checkExtensions(q *plan.Query, r *deploy.Query) error {
	demand := func(node, role string, needs []extension.Need) error {
		m, _ := c.node.members.Member(node)
		if need, lacks := extension.Offers(m.Offers).Lacks(needs); lacks {
			return fmt.Errorf("node %s, which %s, has no %s: %s%s", node, role, need, need.Fix(), c.offeredHint(need))
		}
		return nil
	}
	local := r.Home == spec.EachNode
	for _, founder := range r.Founders {
		if err := demand(founder.Node, "reads "+q.Inputs[founder.Input].Source.Name, sourceNeeds(q, founder.Input, local)); err != nil {
			return err
		}
	}
	if q.Sink != nil && !local {
		if err := demand(r.Home, "writes "+q.Sink.Name, connectorNeeds(extension.SinkKind, q.Sink.Options)); err != nil {
			return err
		}
	}
	if local || q.PerNode {
		return nil
	}
	hosts := slices.DeleteFunc(slices.Clone(c.members), func(m membership.Member) bool {
		return m.OutboundOnly && m.Name != r.Home || !q.Options.Within.Matches(m.Name, m.Labels)
	})
	for _, need := range q.RootNeeds() {
		hosts = slices.DeleteFunc(hosts, func(m membership.Member) bool { _, offered := m.Offers[need.String()]; return !offered })
		if len(hosts) == 0 {
			return fmt.Errorf("no node that could host its %s has the %s: %s%s", q.Kind, need, need.Fix(), c.offeredHint(need))
		}
	}
	return nil
}

// offeredHint suggests a name that some node has, if the one asked for looks misspelt.
func (c *compiler) offeredHint(need extension.Need) string {
	var names []string
	for _, m := range c.members {
		names = append(names, extension.Offers(m.Offers).Names(need.Kind)...)
	}
	if closest, ok := spec.Closest(need.Name, names); ok && !slices.Contains(names, need.Name) {
		return "; or did you mean " + closest + "?"
	}
	return ""
}

// Aggregate returns the type of an aggregate that some node has registered. None can take the place of SQL's own.
func (c *compiler) Aggregate(name string) (batch.Type, bool) {
	for _, m := range c.members {
		if result, offered := m.Offers[extension.Need{Kind: extension.AggregateKind, Name: name}.String()]; offered && !plan.IsFunction(name) {
			return extension.ResultType(result)
		}
	}
	return 0, false
}
