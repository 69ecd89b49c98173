package reporting

import (
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

func TestHealthAsTimePasses(t *testing.T) {
	now := time.Unix(1767225600, 0)
	for name, c := range map[string]struct {
		change         func(*sink.Report, *Report)
		health, reason string
	}{
		"all is well": {func(*sink.Report, *Report) {}, status.OK, ""},
		"a slow sink": {func(s *sink.Report, _ *Report) { s.Lag, s.Stuck = time.Hour, time.Second }, status.Warning, "waiting for the sink"},
		"a hung sink": {func(s *sink.Report, _ *Report) { s.Lag, s.Stuck = time.Hour, time.Hour }, status.Failing, "has taken no results"},
		"no source":   {func(_ *sink.Report, r *Report) { r.Queries = nil }, status.Warning, "a: its source has not started"},
		"a dead site's recent loss": {func(s *sink.Report, r *Report) {
			s.Finished, r.Stale, r.Queries[0].Sources[0].Loss.At = true, true, now.Add(-23*time.Hour)
		}, status.Warning, "a: rows were lost"},
		"a dead site's old loss": {func(s *sink.Report, r *Report) {
			s.Finished, r.Stale, r.Queries[0].Sources[0].Loss.At = true, true, now.Add(-25*time.Hour)
		}, status.OK, ""},
	} {
		report := new(HomeReport)
		report.Sink.Greeted = 1
		report.Tasks = []protocol.Task{{ID: "source-a", Kind: protocol.KindSource, Node: "a"}, {ID: protocol.SinkID, Kind: protocol.KindSink, Node: "hq"}}
		site := Report{Queries: []QueryReport{{ID: "q", Sources: []source.Report{{Task: "source-a"}}}}}
		c.change(&report.Sink, &site)
		a := Assembler{
			Now: now, Members: []membership.Member{{Name: "a"}, {Name: "hq"}},
			Reports: map[string]Report{"a": site, "hq": {Queries: []QueryReport{{ID: "q", Home: report}}}},
		}
		if q := a.query(&deploy.Query{ID: "q", Name: "q", Home: "hq"}); q.Health != c.health || !strings.Contains(strings.Join(q.Reasons, "\n"), c.reason) {
			t.Errorf("%s: it is %s, for %q", name, q.Health, q.Reasons)
		}
	}
}
