package apply

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/status"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/connector/registered"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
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
	// Files, if there are any, are the script instead.
	Files []plan.File `json:"files,omitempty"`
}

func (s Script) compile(env plan.Environment) (*plan.Script, error) {
	if len(s.Files) > 0 {
		return plan.CompileFiles(s.Files, env)
	}
	return plan.Compile(s.File, s.Text, env)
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

// Overlay is the nodes, as the one that applies a script can ask them.
type Overlay interface {
	// Name is that node's own.
	Name() string
	Members() []membership.Member
	Member(name string) (membership.Member, bool)
	Status(ctx context.Context) status.Document
	Placer(ctx context.Context) (place.Placer, error)
	DetectAt(ctx context.Context, node string, source spec.Source) (Detection, error)
	// SinkFault says why a node could never write a sink, if it knows of a reason.
	SinkFault(ctx context.Context, node string, sink spec.Sink) string
	// CheckTable and ReadTable look at a lookup table on that node.
	CheckTable(source spec.Source) error
	ReadTable(ctx context.Context, source spec.Source) (*batch.Batch, error)
}

// compiler is the overlay as the planner sees it.
type compiler struct {
	ctx      context.Context
	overlay  Overlay
	applied  deploy.Definitions
	members  []membership.Member
	defaults reader.Defaults
	detect   func(ctx context.Context, node string, source spec.Source) (Detection, error)
	// inputs is set for a test.
	inputs func(spec.Source) (spec.Source, error)

	now time.Time
	// since and until are an ad-hoc query's range, and unfit says why an applied source cannot be read by it.
	since, until time.Time
	unfit        error

	// declared has each source as written, and holders the nodes at which a finite one has input.
	declared map[string]spec.Source
	holders  map[string][]string
	warnings []string
}

func newCompiler(ctx context.Context, overlay Overlay, applied deploy.Definitions, defaults reader.Defaults) *compiler {
	return &compiler{
		ctx: ctx, overlay: overlay, applied: applied, defaults: defaults, detect: overlay.DetectAt, now: time.Now().UTC(),
		members:  slices.DeleteFunc(overlay.Members(), func(m membership.Member) bool { return m.State == membership.Left }),
		declared: map[string]spec.Source{}, holders: map[string][]string{},
	}
}

// AdHoc is a script whose queries are run without being applied.
type AdHoc struct {
	*plan.Script
	// Records has one for each query.
	Records  []*deploy.Query
	Warnings []string
}

// Compile plans queries whose home is the node that asks. If latest is set, they read only new rows unless told otherwise.
func Compile(ctx context.Context, overlay Overlay, applied deploy.Definitions, script Script, latest bool, within Range) (AdHoc, error) {
	c := newCompiler(ctx, overlay, applied, reader.Defaults{Follow: true, Latest: latest})
	if err := c.setRange(within); err != nil {
		return AdHoc{}, err
	}
	compiled, err := script.compile(c)
	if err = cmp.Or(c.unfit, err); err != nil {
		return AdHoc{}, err
	}
	adHoc := AdHoc{Script: compiled, Warnings: c.warnings}
	self, _ := overlay.Member(overlay.Name())
	for _, q := range compiled.Queries {
		if err := c.checkRange(q); err != nil {
			return AdHoc{}, err
		}
		c.fixStarts(q, nil)
		record, err := c.record(compiled, q)
		if err != nil {
			return AdHoc{}, err
		}
		record.ID = deploy.AdHocPrefix + record.ID[:8]
		record.Name, record.Home, record.HomeID = record.ID, self.Name, self.ID
		adHoc.Records = append(adHoc.Records, record)
	}
	return adHoc, nil
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// orphaned reports whether a query's home has been revoked.
func (c *compiler) orphaned(r *deploy.Query) bool { return r.OrphanedBy(c.overlay.Member(r.Home)) }

func (c *compiler) Source(name string) (spec.Source, bool) {
	source, found := c.appliedSource(name)
	source, err := c.inRange(source)
	c.unfit = cmp.Or(c.unfit, err)
	return source, found
}

func (c *compiler) appliedSource(name string) (spec.Source, bool) {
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

func (c *compiler) View(name string) (spec.View, bool) {
	if d := c.applied[deploy.Key(name)]; d != nil && d.View != nil {
		return *d.View, true
	}
	return spec.View{}, false
}

func (c *compiler) Names() []string { return append(c.applied.Names(""), registered.BuiltInNames()...) }

func (c *compiler) CheckSink(sink spec.Sink) error {
	if c.inputs != nil {
		return connectors.CheckSink(sink)
	}
	names := c.matching("", "")
	if sink.Node != "" && sink.Node != spec.EachNode && !slices.Contains(names, sink.Node) {
		return &spec.OptionError{Key: "node", Message: fmt.Sprintf("there is no node %s%s", sink.Node, spec.Hint(sink.Node, names))}
	}
	if err := connectors.CheckSink(sink); err != nil || sink.Node == spec.EachNode {
		return err
	}
	nodes := []string{sink.Node}
	if sink.Nodes != "" {
		if nodes = c.hosts(sink.Nodes, ""); len(nodes) == 0 {
			return &spec.OptionError{Key: "nodes", Message: fmt.Sprintf("no host or admin matches nodes = '%s': label one, or run weir trust NODE host", sink.Nodes)}
		}
	}
	if nodes[0] == "" || !c.defaults.Follow {
		nodes = []string{c.overlay.Name()}
	}
	ctx, cancel := context.WithTimeout(c.ctx, detectPatience)
	defer cancel()
	for _, node := range nodes {
		if fault := c.overlay.SinkFault(ctx, node, sink); fault != "" {
			return &spec.OptionError{Key: "path", Message: fault}
		}
	}
	return nil
}

// hosts returns the hosts and admins that match two selectors.
func (c *compiler) hosts(selector, within spec.Selector) []string {
	return slices.DeleteFunc(c.matching(selector, within), func(name string) bool {
		m, _ := c.overlay.Member(name)
		return !m.Host
	})
}

// ReadTable reads a lookup table at the node that compiles, so that every node joins against the same rows.
func (c *compiler) ReadTable(source spec.Source) (*batch.Batch, error) {
	return c.overlay.ReadTable(c.ctx, source)
}

// DescribeTable looks only at that node, too.
func (c *compiler) DescribeTable(file spec.Source) (_ spec.Source, err error) {
	if c.inputs != nil {
		if file, err = c.inputs(file); err != nil {
			return file, err
		}
	}
	if file, err = connectors.CheckSource(file, c.defaults); err != nil {
		return file, err
	}
	if err := c.overlay.CheckTable(file); err != nil {
		return file, err
	}
	file, _, err = c.look(file, []string{c.overlay.Name()})
	return file, err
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

func (c *compiler) Describe(declared spec.Source) (_ spec.Source, err error) {
	if c.inputs != nil {
		if declared, err = c.inputs(declared); err != nil {
			return declared, err
		}
	}
	c.declared[deploy.Key(declared.Name)] = declared
	declared.Options = maps.Clone(declared.Options)
	// What was detected once stays, or applying the same script again could change it as the input grows.
	if d := c.applied[deploy.Key(declared.Name)]; d != nil && d.Declared != nil && !c.defaults.Latest && spec.Same(d.Declared, &declared) {
		return *d.Source, nil
	}
	source, err := connectors.CheckSource(declared, c.defaults)
	if err != nil {
		return source, err
	}
	nodes := c.matching(source.Nodes, "")
	if source.Options["connector"] == "stdin" {
		nodes = []string{c.overlay.Name()}
	}
	if len(nodes) == 0 {
		c.warnings = append(c.warnings, fmt.Sprintf("no node matches nodes = '%s', so nothing reads %s yet", source.Nodes, source.Name))
	}
	source, holders, err := c.look(source, nodes)
	if err != nil {
		return source, err
	}
	if !source.Endless || source.Options["connector"] == "stdin" {
		c.holders[deploy.Key(source.Name)] = holders
	}
	return c.inRange(source)
}

func (c *compiler) ask(node string, source spec.Source) (found Detection, unreachable bool) {
	if !c.alive(node) {
		return found, true
	}
	patience := detectPatience
	if !source.Endless && len(source.Columns) == 0 {
		patience = surveyPatience
	}
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	found, err := c.detect(ctx, node, source)
	return found, err != nil
}

// look has every reachable node check that it may read the source, and merges what they detect. It also returns the
// nodes that may have input.
func (c *compiler) look(source spec.Source, nodes []string) (_ spec.Source, holders []string, _ error) {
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
			return source, nil, fault
		case unreachable[i] || len(found[i].Source.Columns) == 0:
		case detected:
			merged, err = reader.Widen(merged, found[i].Detection)
		default:
			merged, detected = found[i].Detection, true
		}
		if err != nil {
			return source, nil, fmt.Errorf("on %s: %w", name, err)
		}
		holders = append(holders, name)
	}
	if len(holders) == 0 && missing != nil {
		return source, nil, missing
	} else if !detected && empty != nil {
		return source, nil, empty
	}
	for _, note := range merged.Notes() {
		if note = source.Name + ": " + note; !slices.Contains(c.warnings, note) {
			c.warnings = append(c.warnings, note)
		}
	}
	if len(merged.Source.Columns) == 0 {
		return source, nil, fmt.Errorf("%s has no rows yet from which to detect its columns: declare them, as in CREATE SOURCE t (status BIGINT)", source.Name)
	}
	return merged.Source, holders, nil
}

func (c *compiler) homeOf(q *plan.Query) string {
	if q.Sink != nil && q.Sink.Node != "" {
		return q.Sink.Node
	}
	if q.Sink == nil || q.Sink.Nodes == "" {
		return c.overlay.Name()
	}
	// It stays where it is if it may. Otherwise it goes here, or to a node that is in reach.
	hosts := c.hosts(q.Sink.Nodes, q.Options.Within)
	if old := c.applied.Query(q.Name); old != nil && !c.orphaned(old) && slices.Contains(hosts, old.Home) {
		return old.Home
	}
	if slices.Contains(hosts, c.overlay.Name()) {
		return c.overlay.Name()
	}
	if i := slices.IndexFunc(hosts, c.alive); i >= 0 {
		return hosts[i]
	}
	return append(hosts, c.hosts(q.Sink.Nodes, "")...)[0]
}

func (c *compiler) alive(name string) bool {
	m, _ := c.overlay.Member(name)
	return m.State == membership.Alive
}

// record decides where a query lives and which nodes read from its start, and checks that they are within its bounds.
func (c *compiler) record(script *plan.Script, q *plan.Query) (*deploy.Query, error) {
	r := &deploy.Query{ID: newID(), Name: q.Name, Definition: q.Definition(), Home: c.homeOf(q)}
	if m, known := c.overlay.Member(r.Home); known {
		r.HomeID = m.ID
	}
	if q.Sink != nil {
		r.Uses = []string{deploy.Key(q.Sink.Name)}
	}
	for _, view := range r.Definition.Views {
		r.Uses = append(r.Uses, deploy.Key(view.Name))
	}
	within := q.Options.Within
	refuse := func(message string) error { return script.ErrorAt(q.Name, message) }
	if !r.Local() && !slices.Contains(c.matching("", within), r.Home) {
		return nil, refuse(fmt.Sprintf("its sink is on %s, which is not within '%s'", r.Home, within))
	}
	for i, input := range q.Inputs {
		r.Uses = append(r.Uses, deploy.Key(input.Source.Name))
		holders, narrowed := c.holders[deploy.Key(input.Source.Name)]
		before := len(r.Initial)
		for _, m := range c.members {
			if !input.Source.Nodes.Matches(m.Name, m.Labels) || narrowed && !slices.Contains(holders, m.Name) {
				continue
			}
			if !within.Matches(m.Name, m.Labels) {
				return nil, refuse(fmt.Sprintf("it reads on %s, which is not within '%s': narrow the source's nodes option", m.Name, within))
			}
			r.Initial = append(r.Initial, home.SourceNode{Input: i, Node: m.Name, NodeID: m.ID})
		}
		if len(r.Initial) == before && (!input.Source.Endless || !c.defaults.Follow) {
			return nil, refuse(fmt.Sprintf("no node matches nodes = '%s' of the source %s", input.Source.Nodes, input.Source.Name))
		}
	}
	if err := c.checkExtensions(q, r); err != nil {
		return nil, refuse(err.Error())
	}
	return r, nil
}
