package operator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/xslices"
)

// IDs returns the id of each stage, after those that feed it. Stages with one id have the same state, in any query.
func (g *Graph) IDs() []string {
	return xslices.Map(g.stages, func(s *stage) string { return s.id })
}

// ResultsID is to the graph's results what an id is to a stage's state.
func (g *Graph) ResultsID() string { return g.resultsID }

// Ports says of each port which stage's input it is, what columns its parts have, and which of them are split by.
func (g *Graph) Ports() []string {
	var ports []string
	for _, in := range g.ports {
		to := "results"
		if in.stage != nil {
			to = fmt.Sprintf("%s/%d", in.stage.id, in.side)
		}
		var types []string
		for _, column := range in.parts.stored() {
			if slices.Contains(in.keys, column) {
				types = append(types, "key "+in.parts.types[column].String())
			} else {
				types = append(types, in.parts.types[column].String())
			}
		}
		ports = append(ports, to+": "+strings.Join(types, ", "))
	}
	return ports
}
