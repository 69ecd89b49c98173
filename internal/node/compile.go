package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/connector/registered"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// A node may take detectPatience to look at its input, and surveyPatience if it must read all of it to find the columns.
const (
	detectPatience = 15 * time.Second
	surveyPatience = 10 * time.Minute
)

// Script is SQL text, and the name to give it in errors.
type Script struct {
	File string `json:"file"`
	Text string `json:"sql"`
}

// Detection is what one node found at a source's input.
type Detection struct {
	reader.Detection
	// Fault says why the source cannot be read there. Missing is set if that is only for want of a file, and
	// Empty if for want of a row to detect from.
	Fault   string `json:"fault,omitempty"`
	Missing bool   `json:"missing,omitempty"`
	Empty   bool   `json:"empty,omitempty"`
}

// Detect looks at a source's input on this node.
func (n *Node) Detect(ctx context.Context, source spec.Source) Detection {
	found, err := n.readers.Detect(ctx, source)
	if err != nil {
		return Detection{Fault: err.Error(), Missing: errors.Is(err, fs.ErrNotExist), Empty: format.FoundNoRow(err)}
	}
	return Detection{Detection: found}
}

// compiler is the overlay as the planner sees it.
type compiler struct {
	ctx      context.Context
	node     *Node
	applied  deploy.Definitions
	members  []membership.Member
	defaults reader.Defaults
	detect   func(ctx context.Context, node string, source spec.Source) (Detection, error)

	// declared has each source as written, and holders the nodes at which a finite one has input.
	declared map[string]spec.Source
	holders  map[string][]string
	warnings []string
}

func (n *Node) newCompiler(ctx context.Context, defaults reader.Defaults) *compiler {
	c := &compiler{
		ctx: ctx, node: n, applied: n.definitions(), defaults: defaults,
		members:  slices.DeleteFunc(n.members.Members(), func(m membership.Member) bool { return m.State == membership.Left }),
		declared: map[string]spec.Source{}, holders: map[string][]string{},
	}
	c.detect = func(ctx context.Context, node string, source spec.Source) (Detection, error) {
		patience := detectPatience
		if !source.Endless && len(source.Columns) == 0 {
			patience = surveyPatience
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return call[Detection](ctx, n, node, detectCall, source)
	}
	return c
}

func (c *compiler) compile(script Script) (*plan.Script, error) {
	compiled, err := plan.Compile(script.File, script.Text, c)
	if err != nil {
		return nil, &InputError{err}
	}
	return compiled, nil
}

func (c *compiler) Source(name string) (spec.Source, bool) {
	d := c.applied[deploy.Key(name)]
	if d == nil || d.Source == nil {
		return connectors.BuiltIn(name)
	}
	// An ad-hoc query starts at the latest rows unless the source says otherwise, whatever standing queries do.
	if source := *d.Source; c.defaults.Latest && source.Endless && d.Declared != nil && d.Declared.Options["start"] == "" {
		source.Options = maps.Clone(source.Options)
		delete(source.Options, "start")
		if checked, err := connectors.CheckSource(source, c.defaults); err == nil {
			return checked, true
		}
	}
	return *d.Source, true
}

func (c *compiler) Sink(name string) (spec.Sink, bool) {
	if d := c.applied[deploy.Key(name)]; d != nil && d.Sink != nil {
		return *d.Sink, true
	}
	return spec.Sink{}, false
}

func (c *compiler) Names() []string { return append(c.applied.Names(""), registered.BuiltInNames()...) }

func (c *compiler) CheckSink(sink spec.Sink) error {
	names := c.matching("", "")
	if sink.Node != "" && sink.Node != spec.EachNode && !slices.Contains(names, sink.Node) {
		return &spec.OptionError{Key: "node", Message: fmt.Sprintf("there is no node %s%s", sink.Node, spec.Hint(sink.Node, names))}
	}
	if err := connectors.CheckSink(sink); err != nil || sink.Node == spec.EachNode {
		return err
	}
	// A node that cannot be asked now reports its fault in the status instead.
	fault := ""
	if m, _ := c.node.members.Member(sink.Node); sink.Node == "" || !c.defaults.Follow {
		fault = c.node.sinkFault(sink)
	} else if m.State == membership.Alive {
		ctx, cancel := context.WithTimeout(c.ctx, detectPatience)
		defer cancel()
		fault, _ = call[string](ctx, c.node, sink.Node, sinkCall, sink)
	}
	if fault != "" {
		return &spec.OptionError{Key: "path", Message: fault}
	}
	return nil
}

// sinkFault says why this node could never write a file sink, if it could not.
func (n *Node) sinkFault(sink spec.Sink) string {
	path := strings.ReplaceAll(sink.Options["path"], spec.EachNode, n.name)
	if path == "" || cmp.Or(sink.Options["connector"], "file") != "file" {
		return ""
	}
	info, err := n.config.Files.Stat(path)
	switch {
	case errors.Is(err, connector.ErrNotAllowed):
		return fmt.Sprintf("on %s: %v", n.name, err)
	case err == nil && info.IsDir():
		return path + " is a folder: name a file in it"
	}
	return ""
}

// ReadTable reads a lookup table at the node that compiles, so that every node joins against the same rows.
func (c *compiler) ReadTable(source spec.Source) (*batch.Batch, error) {
	return c.node.readers.ReadTable(c.ctx, source)
}

func (c *compiler) matching(selector, within spec.Selector) []string {
	var names []string
	for _, m := range c.members {
		if selector.Matches(m.Name, m.Labels) && within.Matches(m.Name, m.Labels) {
			names = append(names, m.Name)
		}
	}
	return names
}

func (c *compiler) Describe(declared spec.Source) (spec.Source, error) {
	c.declared[deploy.Key(declared.Name)] = declared
	declared.Options = maps.Clone(declared.Options)
	// What was detected once stays, or applying the same script again could change it as the input grows.
	if d := c.applied[deploy.Key(declared.Name)]; d != nil && d.Declared != nil && !c.defaults.Latest && sameJSON(d.Declared, &declared) {
		return *d.Source, nil
	}
	source, err := connectors.CheckSource(declared, c.defaults)
	if err != nil {
		return source, err
	}
	nodes := c.matching(source.Nodes, "")
	if source.Options["connector"] == "stdin" {
		nodes = []string{c.node.name}
	}
	if len(nodes) == 0 {
		c.warnings = append(c.warnings, fmt.Sprintf("no node matches nodes = '%s', so nothing reads %s yet", source.Nodes, source.Name))
	}
	if source, err = c.look(source, nodes); err == nil && len(source.Columns) == 0 {
		err = fmt.Errorf("%s has no rows yet from which to detect its columns: declare them, as in CREATE SOURCE t (status BIGINT)", source.Name)
	}
	return source, err
}

func (c *compiler) ask(node string, source spec.Source) (found Detection, unreachable bool) {
	if m, _ := c.node.members.Member(node); m.State != membership.Alive {
		return found, true
	}
	found, err := c.detect(c.ctx, node, source)
	return found, err != nil
}

// look has every reachable node check that it may read the source, and merges what they detect.
func (c *compiler) look(source spec.Source, nodes []string) (spec.Source, error) {
	found := make([]Detection, len(nodes))
	unreachable := make([]bool, len(nodes))
	var asks errgroup.Group
	asks.SetLimit(32)
	for i, name := range nodes {
		asks.Go(func() error {
			found[i], unreachable[i] = c.ask(name, source)
			return nil
		})
	}
	_ = asks.Wait()
	var holders []string
	var missing, empty error
	merged := reader.Detection{Source: source}
	detected := false
	for i, name := range nodes {
		fault := errors.New(found[i].Fault)
		if len(c.members) > 1 {
			fault = fmt.Errorf("on %s: %w", name, fault)
		}
		var err error
		switch {
		case found[i].Missing && source.Nodes == "":
			// With no nodes named, the source is wherever its files are.
			missing = fault
			continue
		case found[i].Empty:
			empty = fault
		case found[i].Fault != "":
			return source, fault
		case unreachable[i] || len(found[i].Source.Columns) == 0:
		case detected:
			merged, err = reader.Widen(merged, found[i].Detection)
		default:
			merged, detected = found[i].Detection, true
		}
		if err != nil {
			return source, fmt.Errorf("on %s: %w", name, err)
		}
		holders = append(holders, name)
	}
	if len(holders) == 0 && missing != nil {
		return source, missing
	} else if !detected && empty != nil {
		return source, empty
	}
	if !source.Endless || source.Options["connector"] == "stdin" {
		c.holders[deploy.Key(source.Name)] = holders
	}
	for _, note := range merged.Notes() {
		if note = source.Name + ": " + note; !slices.Contains(c.warnings, note) {
			c.warnings = append(c.warnings, note)
		}
	}
	return merged.Source, nil
}

func (c *compiler) homeOf(q *plan.Query) string {
	if q.Sink != nil && q.Sink.Node != "" {
		return q.Sink.Node
	}
	return c.node.name
}

// record decides where a query lives and which nodes found it, and checks that they are within its bounds.
func (c *compiler) record(script *plan.Script, q *plan.Query) (*deploy.Query, error) {
	r := &deploy.Query{ID: newQueryID(), Name: q.Name, Definition: q.Definition(), Home: c.homeOf(q)}
	if m, known := c.node.members.Member(r.Home); known {
		r.HomeID = m.ID
	}
	if q.Sink != nil {
		r.Uses = []string{deploy.Key(q.Sink.Name)}
	}
	within := q.Options.Within
	refuse := func(message string) error { return &InputError{script.ErrorAt(q.Name, message)} }
	if r.Home != spec.EachNode && !slices.Contains(c.matching("", within), r.Home) {
		return nil, refuse(fmt.Sprintf("its sink is on %s, which is not within '%s'", r.Home, within))
	}
	for i, input := range q.Inputs {
		r.Uses = append(r.Uses, deploy.Key(input.Source.Name))
		holders, narrowed := c.holders[deploy.Key(input.Source.Name)]
		before := len(r.Founders)
		for _, m := range c.members {
			if !input.Source.Nodes.Matches(m.Name, m.Labels) || narrowed && !slices.Contains(holders, m.Name) {
				continue
			}
			if !within.Matches(m.Name, m.Labels) {
				return nil, refuse(fmt.Sprintf("it reads on %s, which is not within '%s': narrow the source's nodes option", m.Name, within))
			}
			r.Founders = append(r.Founders, home.SourceNode{Input: i, Node: m.Name, NodeID: m.ID})
		}
		if len(r.Founders) == before && (!input.Source.Endless || !c.defaults.Follow) {
			return nil, refuse(fmt.Sprintf("no node matches nodes = '%s' of the source %s", input.Source.Nodes, input.Source.Name))
		}
	}
	if err := c.checkExtensions(q, r); err != nil {
		return nil, refuse(err.Error())
	}
	return r, nil
}
