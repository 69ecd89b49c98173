package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/jsonfile"
	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/optimise/place"
)

// Answers is the output of weir place.
type Answers struct {
	Queries []Answer `json:"queries"`
}

// Answer is one query's placement.
type Answer struct {
	Name      string            `json:"name"`
	Placement map[string]string `json:"placement"`
	// Usage is scored on the matrix. It is nil if the placement uses a pair that cannot talk.
	Usage   *float64          `json:"usage"`
	Probes  int               `json:"probes"`
	Reasons map[string]string `json:"reasons"`

	operators []place.Operator
}

// inventory is a matrix's nodes and links, with what earlier queries have left of them.
type inventory struct {
	*queriesFile
	matrix    *latency.Matrix
	nodes     []place.Node          // in the order of the matrix
	bandwidth map[[2]string]float64 // from, to
}

// PlaceFile places the queries of a JSON file in order, on nodes that have learned their coordinates from a matrix.
// A mistake in the file is a [*jsonfile.Error].
func PlaceFile(ctx context.Context, matrix *latency.Matrix, name string, data []byte, algorithm place.Algorithm, seed uint64) (answers *Answers, err error) {
	const shape = `the file should look like {"queries": […]}`
	file := new(queriesFile)
	err = jsonfile.Decode(name, data, shape, file, func() error {
		if file.Queries == nil {
			return jsonfile.Pointer("").Errorf("there are no queries; %s", shape)
		}
		answers, err = file.place(ctx, matrix, algorithm, seed)
		return err
	}, json.MatchCaseInsensitiveNames(true))
	return answers, err
}

func (file *queriesFile) place(ctx context.Context, matrix *latency.Matrix, algorithm place.Algorithm, seed uint64) (*Answers, error) {
	n := newNetwork(matrix, seed)
	if algorithm != place.Optimal {
		n.run(learningSamples)
	}
	in := &inventory{queriesFile: file, matrix: matrix, nodes: n.nodes(), bandwidth: map[[2]string]float64{}}
	if err := cmp.Or(in.describeNodes(), in.describeLinks()); err != nil {
		return nil, err
	}
	placer, err := newPlacer(matrix, in.nodes, algorithm)
	if err != nil {
		return nil, err
	}
	if len(in.bandwidth) > 0 {
		placer.Bandwidth = func(from, to string) (float64, bool) {
			limit, known := in.bandwidth[[2]string{from, to}]
			return limit, known
		}
	}
	answers, seeds, named := &Answers{Queries: []Answer{}}, rand.New(rand.NewPCG(seed, 5)), map[string]bool{}
	for i, q := range file.Queries {
		at := jsonfile.Pointer("/queries").In(i)
		if q.Name == "" || named[q.Name] {
			return nil, at.Errorf("every query needs a name of its own, and %q is not one", q.Name)
		}
		named[q.Name], placer.Seed = true, seeds.Uint64()
		answer, err := in.answer(placer, at, q)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		answers.Queries = append(answers.Queries, answer)
	}
	return answers, nil
}

// node finds a node of the matrix that the file names at a JSON pointer.
func (in *inventory) node(at jsonfile.Pointer, name string) (*place.Node, error) {
	if i, known := in.matrix.Index(name); known {
		return &in.nodes[i], nil
	}
	if name == "" {
		return nil, at.Errorf("a node's name is missing; give one from the first row of the latency matrix")
	}
	fix := "use a name from its first row"
	if closest, found := spec.Closest(name, in.matrix.Names()); found {
		fix = fmt.Sprintf("did you mean %q?", closest)
	}
	return nil, at.Errorf("unknown node %q: it is not in the latency matrix; %s", name, fix)
}

func (in *inventory) describeNodes() error {
	for i, given := range in.Nodes {
		at := jsonfile.Pointer("/nodes").In(i)
		node, err := in.node(at, given.Name)
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(in.Nodes[:i], func(n fileNode) bool { return n.Name == given.Name }):
			return at.Errorf("node %q is described twice; keep one", given.Name)
		case given.Load < 0 || given.Load > 1:
			return at.In("load").Errorf("a load is a share of the capacity, from 0 to 1")
		case given.Capacity != nil && *given.Capacity <= 0:
			return at.In("capacity").Errorf("a capacity is above zero; leave it out for no limit")
		case given.Capacity != nil:
			node.Capacity = *given.Capacity
		}
		node.Labels, node.Coordinate.Load = given.Labels, given.Load
	}
	return nil
}

func (in *inventory) describeLinks() error {
	for i, link := range in.Links {
		at := jsonfile.Pointer("/links").In(i)
		if len(link.Between) != 2 {
			return at.Errorf(`a link needs two nodes, as in "between": ["tokyo", "hq"]`)
		}
		limit, err := spec.ParseRate(link.Bandwidth)
		if err != nil {
			return at.Errorf("bandwidth: %v", err)
		}
		for j, name := range link.Between {
			if _, err := in.node(at.In("between", j), name); err != nil {
				return err
			}
			in.bandwidth[[2]string{name, link.Between[1-j]}] = limit
		}
	}
	return nil
}

func (in *inventory) query(at jsonfile.Pointer, given fileQuery) (q place.Query, err error) {
	if given.MaxDelay != "" {
		if q.MaxDelay, err = time.ParseDuration(given.MaxDelay); err != nil || q.MaxDelay <= 0 {
			return q, at.In("max_delay").Errorf(`%q is not a delay; write one above zero, like "150ms"`, given.MaxDelay)
		}
	}
	for i, op := range given.Operators {
		named := op.Allowed
		if op.Node != "" {
			named = append([]string{op.Node}, named...)
		}
		for _, name := range named {
			if _, err := in.node(at.In("operators", i), name); err != nil {
				return q, err
			}
		}
		q.Operators = append(q.Operators, place.Operator{Name: op.Name, Pin: op.Node, Within: op.Within, Allowed: op.Allowed, Demand: op.Demand})
	}
	for i, s := range given.Streams {
		if s.Rate == nil {
			return q, at.In("streams", i).Errorf(`the stream from %q to %q has no "rate"; give bytes a second`, s.From, s.To)
		}
		q.Streams = append(q.Streams, place.Stream{From: s.From, To: s.To, Rate: *s.Rate})
	}
	return q, nil
}

func (in *inventory) answer(placer place.Placer, at jsonfile.Pointer, given fileQuery) (Answer, error) {
	q, err := in.query(at, given)
	if err != nil {
		return Answer{}, err
	}
	p, err := placer.Place(q)
	if bad, ok := errors.AsType[place.QueryError](err); ok {
		if bad.Stream >= 0 {
			at = at.In("streams", bad.Stream)
		} else if bad.Operator >= 0 {
			at = at.In("operators", bad.Operator)
		}
		return Answer{}, at.Errorf("query %q: %v", given.Name, err)
	}
	if err != nil {
		return Answer{}, fmt.Errorf("query %q: %w", given.Name, err)
	}
	in.charge(placer.Overlay, q, p.Hosts)
	answer := Answer{Name: given.Name, Placement: p.Hosts, Probes: p.Probes, Reasons: p.Reasons, operators: q.Operators}
	if usage, usable := trueUsage(in.matrix, q, p.Hosts); usable {
		answer.Usage = &usage
	}
	return answer, nil
}

// charge takes what a query uses from the nodes and the thin links.
func (in *inventory) charge(overlay *place.Overlay, q place.Query, hosts map[string]string) {
	for _, op := range q.Operators {
		if i, _ := in.matrix.Index(hosts[op.Name]); in.nodes[i].Capacity > 0 {
			node := &in.nodes[i]
			node.Coordinate.Load += op.Demand / node.Capacity
			overlay.SetLoad(node.Name, node.Coordinate.Load)
		}
	}
	for _, s := range q.Streams {
		link := [2]string{hosts[s.From], hosts[s.To]}
		if left, limited := in.bandwidth[link]; limited {
			in.bandwidth[link] = max(0, left-s.Rate)
		}
	}
}

// Print lists each query's usage, and each operator's node and why, with tabs between.
func (a *Answers) Print(w io.Writer) {
	for _, q := range a.Queries {
		usage := "unusable"
		if q.Usage != nil {
			usage = fmt.Sprintf("usage %.1f bytes in flight", *q.Usage)
		}
		fmt.Fprintf(w, "%s: %s, %d pairs probed\n", format.Visible(q.Name), usage, q.Probes)
		for _, op := range q.operators {
			fmt.Fprintf(w, "  %s\t%s\t%s\n", format.Visible(op.Name), format.Visible(q.Placement[op.Name]), format.Visible(q.Reasons[op.Name]))
		}
	}
}
