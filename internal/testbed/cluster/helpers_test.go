package cluster_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func TestAnswersStayExactWhenNeighboursHelpAndFail(t *testing.T) { simulated(t, helpAndFail) }

func helpAndFail(t *testing.T) {
	const costly = "length(regexp_replace(repeat(sha256(pad), 8), '[a-f]+[0-9]', '', 'g')) >= 0" // always true
	random := rand.New(rand.NewPCG(7, 7))
	w := newWorld(t, random, 1, 2)
	w.events = makeEvents(random, w.sites, 8000, 90, 20)
	w.only("copied", "tumbled", "by_site")
	for i := range w.examples {
		sql := strings.Replace(w.examples[i].sql, " WHERE ", " WHERE "+costly+" AND ", 1)
		w.examples[i].sql = strings.Replace(sql, " GROUP BY", " WHERE "+costly+" GROUP BY", 1)
	}
	w.config.Overlay.Nodes[1].CPU = 0.02
	w.run(atSites+", rate = 1000", func() {
		w.await("the spares to help", func(d status.Document) bool {
			return slices.ContainsFunc(d.Links, func(l status.Link) bool { return l.From == "site0" && l.To == "spare0" && l.Bytes > 10_000 }) &&
				slices.ContainsFunc(d.Queries[0].Tasks, func(t status.Task) bool { return strings.Contains(t.Reason, "hands rows to") })
		})
		w.event(emulate.Event{Node: "spare0", State: emulate.Down})
		w.event(emulate.Event{Node: "spare0", State: emulate.Up})
		w.event(emulate.Event{Between: [2]string{"site0", "spare1"}, State: emulate.Down})
		w.event(emulate.Event{Node: "site0", CPU: 1})
	})
}
