package emulate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/overlay/identity"
)

const (
	nodeExample  = "{name: tokyo, uplink: 2Mbit}"
	linkExample  = "{between: [tokyo, hq], rtt: 220ms}"
	eventExample = "{at: 20s, node: tokyo, state: down}"
)

// ReadOverlay loads an overlay file. The path of its latency matrix starts at the file's folder.
func ReadOverlay(path string) (*Overlay, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read overlay: %w", err)
	}
	return ParseOverlay(path, text, func(matrix string) (*latency.Matrix, error) {
		if !filepath.IsAbs(matrix) {
			matrix = filepath.Join(filepath.Dir(path), matrix)
		}
		return latency.Read(matrix)
	})
}

// ParseOverlay reads the text of an overlay file. Its errors start with name:line:column.
func ParseOverlay(name string, text []byte, readMatrix func(path string) (*latency.Matrix, error)) (*Overlay, error) {
	p := &parser{document: document{file: name}}
	root := p.load(text)
	var nodes, links, events *yaml.Node
	p.mapping(root, "nodes: [{name: hq}]", fields{
		"nodes":    func(v *yaml.Node) { nodes = v },
		"links":    func(v *yaml.Node) { links = v },
		"events":   func(v *yaml.Node) { events = v },
		"defaults": p.defaults,
		"latency": func(v *yaml.Node) {
			var err error
			if p.overlay.Matrix, err = readMatrix(p.text(v)); err != nil {
				p.fail(v, "%v", err)
			}
		},
	})
	for _, n := range p.list(nodes, nodeExample) {
		p.node(n)
	}
	if len(p.names) == 0 {
		p.fail(cmp.Or(nodes, root), "the overlay has no nodes; add some, like nodes: [{name: hq}]")
	}
	for _, n := range p.list(links, linkExample) {
		p.link(n)
	}
	for _, n := range p.list(events, eventExample) {
		p.event(n)
	}
	if p.err != nil {
		return nil, p.err
	}
	slices.SortStableFunc(p.overlay.Events, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	return &p.overlay, nil
}

type parser struct {
	document
	overlay Overlay
	names   []string
}

func (p *parser) load(text []byte) *yaml.Node {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); p.err == nil; {
		var next yaml.Node
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			break
		}
		if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
			p.fail(&yaml.Node{Line: syntax.Mark.Line, Column: syntax.Mark.Column},
				"not valid YAML: %s; check the brackets and quotes, and indent with spaces", syntax.Message)
		} else if err != nil {
			p.fail(root, "not valid YAML: %v", err)
		} else if len(next.Content) > 0 && !isNull(next.Content[0]) {
			if root.Line > 0 {
				p.fail(next.Content[0], "a second YAML document starts here; remove the --- above it")
			}
			root = next.Content[0]
		}
	}
	return root
}

func (p *parser) defaults(n *yaml.Node) {
	var e Event
	p.mapping(n, "{rtt: 50ms}", p.shapeFields(&e))
	p.overlay.Defaults.apply(e)
}

func (p *parser) node(n *yaml.Node) {
	var node Node
	p.mapping(n, nodeExample, fields{
		"name":          func(v *yaml.Node) { node.Name = p.newName(v) },
		"site":          func(v *yaml.Node) { node.Site = p.site(v) },
		"labels":        func(v *yaml.Node) { node.Labels = p.labels(v) },
		"cpu":           func(v *yaml.Node) { node.CPU = p.cores(v) },
		"uplink":        func(v *yaml.Node) { node.Uplink = p.rate(v) },
		"outbound_only": func(v *yaml.Node) { node.OutboundOnly = p.flag(v) },
		"trust":         func(v *yaml.Node) { node.Edge = p.isEdge(v) },
	})
	if node.Name == "" {
		p.fail(n, "this node has no name; write it like %s", nodeExample)
	}
	p.overlay.Nodes = append(p.overlay.Nodes, node)
	p.names = append(p.names, node.Name)
}

func (p *parser) newName(n *yaml.Node) string {
	name := p.text(n)
	if err := identity.CheckName(name); err != nil {
		p.fail(n, "%v", err)
	}
	if slices.Contains(p.names, name) {
		p.fail(n, "two nodes are named %s; rename one", name)
	}
	return name
}

func (p *parser) isEdge(n *yaml.Node) bool {
	trust := identity.Trust(strings.ToLower(p.text(n)))
	if trust != identity.Host && trust != identity.Edge {
		p.fail(n, "trust is host or edge, not %q", p.text(n))
	} else if trust == identity.Edge && len(p.names) == 0 {
		p.fail(n, "the first node is the admin, so it cannot be an edge node; list another first")
	}
	return trust == identity.Edge
}

func (p *parser) site(n *yaml.Node) string {
	site := p.text(n)
	if matrix := p.overlay.Matrix; matrix == nil {
		p.fail(n, "a site is a row of the latency matrix, and there is none; add latency: FILE, or remove the site")
	} else if _, ok := matrix.Index(site); !ok {
		p.fail(n, "the latency matrix has no site %q%s", site, spec.Hint(site, matrix.Names()))
	}
	return site
}

func (p *parser) labels(n *yaml.Node) map[string]string {
	labels := map[string]string{}
	p.pairs(n, "{role: pop}", func(key, value *yaml.Node) { labels[p.text(key)] = p.text(value) })
	return labels
}

func (p *parser) shapeFields(e *Event) fields {
	return fields{
		"rtt":       func(v *yaml.Node) { e.RTT = new(p.duration(v)) },
		"jitter":    func(v *yaml.Node) { e.Jitter = new(p.duration(v)) },
		"loss":      func(v *yaml.Node) { e.Loss = new(p.fraction(v)) },
		"bandwidth": func(v *yaml.Node) { e.Bandwidth = p.rate(v) },
	}
}

func (p *parser) linkFields(e *Event) fields {
	known := p.shapeFields(e)
	known["between"] = func(v *yaml.Node) { e.Between = p.pair(v) }
	known["one_way"] = func(v *yaml.Node) { e.OneWay = p.flag(v) }
	known["state"] = func(v *yaml.Node) { e.State = p.choice(v, "state", Up, Down) }
	return known
}

func (p *parser) pair(n *yaml.Node) (pair [2]string) {
	ends := p.list(n, "tokyo, hq")
	if len(ends) != 2 {
		p.fail(n, "a link is between two nodes, like [tokyo, hq]")
		return pair
	}
	pair = [2]string{p.choice(ends[0], "node", p.names...), p.choice(ends[1], "node", p.names...)}
	if pair[0] == pair[1] {
		p.fail(n, "both ends are %s; name two different nodes", pair[0])
	}
	return pair
}

func (p *parser) link(n *yaml.Node) {
	var e Event
	p.mapping(n, linkExample, p.linkFields(&e))
	if e.Between[0] == "" {
		p.fail(n, "this link does not name its nodes; write it like %s", linkExample)
	}
	p.overlay.Links = append(p.overlay.Links, e)
}

func (p *parser) event(n *yaml.Node) {
	e := Event{At: -1}
	known := p.linkFields(&e)
	maps.Copy(known, fields{
		"at":     func(v *yaml.Node) { e.At = p.duration(v) },
		"node":   func(v *yaml.Node) { e.Node = p.choice(v, "node", p.names...) },
		"cpu":    func(v *yaml.Node) { e.CPU = p.cores(v) },
		"uplink": func(v *yaml.Node) { e.Uplink = p.rate(v) },
	})
	p.mapping(n, eventExample, known)
	ofNode := e.CPU > 0 || e.Uplink > 0
	ofLink := e.RTT != nil || e.Jitter != nil || e.Loss != nil || e.Bandwidth > 0
	switch {
	case e.At < 0:
		p.fail(n, "this event has no time; add one, like at: 20s")
	case (e.Node == "") == (e.Between[0] == ""):
		p.fail(n, "an event needs either node: NAME or between: [A, B]")
	case e.Node != "" && (ofLink || e.OneWay):
		p.fail(n, "rtt, jitter, loss, bandwidth and one_way belong to a link; use between: [A, B], or uplink for a node")
	case e.Node == "" && ofNode:
		p.fail(n, "cpu and uplink belong to a node; use node: NAME, or bandwidth for a link")
	case !ofNode && !ofLink && e.State == "":
		p.fail(n, "this event changes nothing; say what happens, like state: down")
	}
	p.overlay.Events = append(p.overlay.Events, e)
}
