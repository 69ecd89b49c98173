package emulate

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weirstream/weir/internal/engine/spec"
)

// document takes typed values from a YAML tree. It keeps the first fault, so a caller checks err once, at the end.
type document struct {
	file string
	err  error
}

// fields maps the keys that a mapping may have to the code that takes each value.
type fields map[string]func(*yaml.Node)

func (d *document) fail(at *yaml.Node, format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("%s:%d:%d: %s", d.file, max(at.Line, 1), max(at.Column, 1), fmt.Sprintf(format, args...))
	}
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// pairs visits a mapping's entries: its own, and then those that `<<` merges in.
func (d *document) pairs(n *yaml.Node, example string, visit func(key, value *yaml.Node)) {
	seen, visited := map[string]bool{}, map[*yaml.Node]bool{}
	for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
		m := resolved(queue[0])
		if isNull(m) || visited[m] {
			continue
		}
		if m.Kind != yaml.MappingNode {
			d.fail(m, "expected keys and values, like %s", example)
			return
		}
		visited[m] = true
		for entry := range slices.Chunk(m.Content, 2) {
			key, value := resolved(entry[0]), resolved(entry[1])
			switch {
			case key.Value == "<<" && value.Kind == yaml.SequenceNode:
				queue = append(queue, value.Content...)
			case key.Value == "<<":
				queue = append(queue, value)
			case !seen[key.Value]:
				seen[key.Value] = true
				visit(key, value)
			case len(visited) == 1:
				d.fail(key, "%s is given twice; remove one", key.Value)
			}
		}
	}
}

func (d *document) mapping(n *yaml.Node, example string, known fields) {
	d.pairs(n, example, func(key, value *yaml.Node) {
		if take, ok := known[key.Value]; ok {
			take(value)
			return
		}
		d.fail(key, "unknown key %q%s", key.Value, spec.Hint(key.Value, slices.Sorted(maps.Keys(known))))
	})
}

func (d *document) list(n *yaml.Node, example string) []*yaml.Node {
	if n == nil || isNull(n) {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		d.fail(n, "expected a list, like [%s]", example)
		return nil
	}
	return n.Content
}

func (d *document) text(n *yaml.Node) string {
	if n = resolved(n); n.Kind != yaml.ScalarNode || isNull(n) {
		d.fail(n, "expected a single value here")
		return ""
	}
	return strings.TrimSpace(n.Value)
}

func (d *document) duration(n *yaml.Node) time.Duration {
	value, err := spec.ParseDuration(d.text(n))
	if err != nil {
		d.fail(n, "%v", err)
	}
	return value
}

func (d *document) rate(n *yaml.Node) float64 {
	value, err := spec.ParseRate(d.text(n))
	if err != nil {
		d.fail(n, "%v", err)
	} else if value < 1 {
		d.fail(n, "'%s' is under one byte a second; for a link that carries nothing, write state: down", n.Value)
	}
	return value
}

func (d *document) cores(n *yaml.Node) float64 {
	value, err := strconv.ParseFloat(d.text(n), 64)
	if err != nil || !(value > 0) || math.IsInf(value, 0) {
		d.fail(n, "'%s' is not a number of cores: write it like 0.25 or 2", n.Value)
	}
	return value
}

func (d *document) fraction(n *yaml.Node) float64 {
	number, percent := strings.CutSuffix(d.text(n), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		value /= 100
	}
	if err != nil || !(value >= 0 && value <= 1) {
		d.fail(n, "'%s' is not a fraction: write it like 0.05 or 5%%", n.Value)
	}
	return value
}

func (d *document) choice(n *yaml.Node, what string, choices ...string) string {
	value := d.text(n)
	if !slices.Contains(choices, value) {
		d.fail(n, "unknown %s %q%s", what, value, spec.Hint(value, choices))
	}
	return value
}

func (d *document) flag(n *yaml.Node) bool {
	switch strings.ToLower(d.text(n)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		d.fail(n, "'%s' is neither true nor false", n.Value)
	}
	return false
}
