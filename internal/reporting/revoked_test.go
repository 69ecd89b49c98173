package reporting

import (
	"testing"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/source"
)

// Of the 100 rows that have reached the sink, a has reported 10 and b 30.
func TestALeavingNodeIsNotCreditedWithAnothersRows(t *testing.T) {
	for name, c := range map[string]struct {
		aStale, bStale bool
		want           int64
	}{
		"it answers, after b did":      {want: 10},
		"it answers, and b does not":   {bStale: true, want: 10},
		"it is gone, and b answers":    {aStale: true, want: 70},
		"it is gone, and b is as well": {aStale: true, bStale: true, want: 10},
	} {
		home := new(HomeReport)
		home.Sink.Counters.Read = 100
		reports := map[string]Report{"hq": {Queries: []QueryReport{{ID: "q", Home: home}}}}
		add := func(node string, read int64, stale bool) {
			home.Tasks = append(home.Tasks, protocol.Task{ID: "source-" + node, Kind: protocol.KindSource, Node: node})
			sources := []source.Report{{Task: "source-" + node, Counters: protocol.Counters{Read: read}}}
			reports[node] = Report{Stale: stale, Queries: []QueryReport{{ID: "q", Sources: sources}}}
		}
		add("a", 10, c.aStale)
		add("b", 30, c.bStale)
		if got := (Assembler{Reports: reports}).countedBy("a", &deploy.Query{ID: "q", Home: "hq"}).Read; got != c.want {
			t.Errorf("%s: it has read %d rows, want %d", name, got, c.want)
		}
	}
}
