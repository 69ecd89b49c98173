package solve

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/optimise/flow/network"
)

// Answer is a result in the terms of the network's file.
type Answer struct {
	Utility Number  `json:"utility"`
	Bound   *Number `json:"bound,omitempty"`
	Rounds  int     `json:"rounds"`

	Streams     []StreamAnswer `json:"streams"`
	Bottlenecks []Bottleneck   `json:"bottlenecks"` // those worth most in all come first

	gap float64
}

// Number is written in JSON as a string when it is not finite.
type Number float64

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	if math.IsInf(float64(n), 0) {
		return []byte(`"` + strings.TrimPrefix(fmt.Sprint(float64(n)), "+") + `inity"`), nil
	}
	return strconv.AppendFloat(nil, float64(n), 'g', -1, 64), nil
}

// StreamAnswer is a stream's part of an Answer.
type StreamAnswer struct {
	Name string `json:"name"`
	SegmentAnswer
	Coupled []SegmentAnswer `json:"coupled,omitempty"`

	heldBy string
}

func (s StreamAnswer) short() bool { return s.Admitted < nearlyAll*s.Offered }

// SegmentAnswer is the flow from one source.
type SegmentAnswer struct {
	Offered  float64      `json:"offered"`
	Admitted float64      `json:"admitted"`
	Edges    []EdgeAnswer `json:"edges"`
}

// EdgeAnswer is the flow on an edge, in the units that enter it.
type EdgeAnswer struct {
	From      string  `json:"from"`
	FromStage string  `json:"from_stage,omitempty"`
	To        string  `json:"to"`
	ToStage   string  `json:"to_stage,omitempty"`
	Flow      float64 `json:"flow"`
}

// Bottleneck is a resource that utility would grow with.
type Bottleneck struct {
	Node     string  `json:"node"`
	Resource string  `json:"resource"`
	Capacity float64 `json:"capacity"`
	Used     float64 `json:"used"`
	Worth    float64 `json:"worth"` // of one more unit
}

const (
	nearlyFull = 0.9   // the baselines leave spare capacity even where it is dear
	nearlyAll  = 0.999 // of the offered rate
)

// Answer words the result, which must be for g.
func (r *Result) Answer(g *network.Graph) *Answer {
	a := &Answer{Utility: Number(r.Utility), Rounds: r.Rounds, Streams: []StreamAnswer{}, Bottlenecks: []Bottleneck{}, gap: r.Gap(r.Bound)}
	if !math.IsInf(r.Bound, 1) {
		a.Bound = new(Number(r.Bound))
	}
	used := r.loads(g)
	worth := slices.Clone(r.Worth)
	for i, resource := range g.Resources {
		// A price that adds under a millionth to the utility is on its way to zero.
		slight := resource.Capacity > 0 && worth[i]*resource.Capacity < 1e-6*r.Scale
		if worth[i] == 0 || slight || used[i] < nearlyFull*resource.Capacity {
			worth[i] = 0
			continue
		}
		a.Bottlenecks = append(a.Bottlenecks, Bottleneck{resource.Node, resource.Name, resource.Capacity, used[i], worth[i]})
	}
	slices.SortStableFunc(a.Bottlenecks, func(x, y Bottleneck) int { return cmp.Compare(y.Worth*y.Capacity, x.Worth*x.Capacity) })
	for i := range g.Network.Streams {
		s := streamAnswer(&g.Network.Streams[i], &g.Streams[i], r.Admitted[i], r.Flows[i])
		if s.short() {
			s.heldBy = heldBy(g, &g.Streams[i], worth)
		}
		a.Streams = append(a.Streams, s)
	}
	return a
}

// loads returns how much of each of g's resources the allocation uses.
func (a *Allocation) loads(g *network.Graph) []float64 {
	loads := make([]float64, len(g.Resources))
	for i, dag := range g.Streams {
		for j, arc := range dag.Arcs {
			for _, use := range arc.Uses {
				loads[use.Resource] += a.Flows[i][j] * use.Unit
			}
		}
	}
	return loads
}

func streamAnswer(s *network.Stream, dag *network.DAG, admitted float64, flows []float64) StreamAnswer {
	var segments []SegmentAnswer
	for _, segment := range s.Segments() {
		answer := SegmentAnswer{Offered: segment.Rate, Edges: []EdgeAnswer{}}
		if admitted > 0 {
			answer.Admitted = min(admitted*(segment.Rate/s.Rate), segment.Rate)
		}
		for _, e := range segment.Edges {
			answer.Edges = append(answer.Edges, EdgeAnswer{From: e.From, FromStage: e.FromStage, To: e.To, ToStage: e.ToStage})
		}
		segments = append(segments, answer)
	}
	for i, arc := range dag.Arcs {
		if arc.Edge >= 0 {
			segments[arc.Segment].Edges[arc.Edge].Flow = flows[i] * dag.Vertices[arc.From].Scale
		}
	}
	return StreamAnswer{Name: s.Name, SegmentAnswer: segments[0], Coupled: segments[1:]}
}

// heldBy names the dearest resource on a stream's cheapest path. One of no capacity is the dearest.
func heldBy(g *network.Graph, dag *network.DAG, worth []float64) string {
	type path struct {
		cost, dearest float64
		resource      int
	}
	best := make([]path, len(dag.Vertices))
	for i := len(best) - 2; i >= 0; i-- {
		for j, a := range dag.Vertices[i].Out {
			p := best[dag.Arcs[a].To]
			for _, use := range dag.Arcs[a].Uses {
				cost := worth[use.Resource] * use.Unit
				if use.Unit > 0 && g.Resources[use.Resource].Capacity == 0 {
					cost = math.Inf(1)
				}
				if p.cost += cost; cost > p.dearest {
					p.dearest, p.resource = cost, use.Resource
				}
			}
			if j == 0 || best[i].cost == 0 || p.cost > 0 && p.cost < best[i].cost {
				best[i] = p
			}
		}
	}
	if best[0].dearest == 0 {
		return ""
	}
	r := g.Resources[best[0].resource]
	return describe(r.Node, r.Name)
}

func describe(node, resource string) string { return format.Visible(node + ": " + resource) }

// Print writes the answer as tables, with tabs between their cells.
func (a *Answer) Print(w io.Writer) {
	fmt.Fprintf(w, "Utility %.6g after %d rounds", float64(a.Utility), a.Rounds)
	if a.Bound != nil && !math.IsInf(a.gap, 1) {
		fmt.Fprintf(w, ", proved within %.2f%% of the optimum (at most %.6g)", max(0, math.Ceil(1e4*a.gap-1e-6))/100, float64(*a.Bound))
	}
	fmt.Fprintln(w, ".\n\nSTREAM\tOFFERED\tADMITTED\tSHARE\tHELD BACK BY")
	for _, s := range a.Streams {
		for i, segment := range append([]SegmentAnswer{s.SegmentAnswer}, s.Coupled...) {
			name, share := format.Visible(s.Name), "-"
			if i > 0 {
				name = fmt.Sprintf("%s, coupled %d", name, i)
			}
			if segment.Offered > 0 {
				share = fmt.Sprintf("%.1f%%", 100*segment.Admitted/segment.Offered)
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", name, rounded(segment.Offered), rounded(segment.Admitted), share, cmp.Or(s.heldBy, "-"))
		}
	}
	if len(a.Bottlenecks) == 0 {
		if slices.ContainsFunc(a.Streams, StreamAnswer.short) {
			fmt.Fprintln(w, "\nNo resource is a bottleneck. What is not admitted is worth nothing, or the algorithm stopped short.")
		} else {
			fmt.Fprintln(w, "\nEverything is admitted.")
		}
		return
	}
	fmt.Fprintln(w, "\nBOTTLENECK\tCAPACITY\tUSED\tONE MORE UNIT IS WORTH")
	for _, b := range a.Bottlenecks {
		fmt.Fprintf(w, "%s\t%s\t%s\t%.3g\n", describe(b.Node, b.Resource), rounded(b.Capacity), rounded(b.Used), b.Worth)
	}
}

// rounded keeps four digits, or all of a whole part that is easy to read.
func rounded(x float64) string {
	if x >= 1e3 && x < 1e12 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.4g", x)
}
