package prometheus_test

import (
	"bytes"
	"io"
	"log/slog"
	"math"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/prometheus"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func scrape(t *testing.T, address string) string {
	response, err := http.Get("http://" + address + "/metrics")
	connectortest.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	connectortest.Must(t, err)
	return string(body)
}

func checkWithPromtool(t *testing.T, text string) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(text)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s\n%s", err, out, text)
	}
}

func TestPrometheus(t *testing.T) {
	address := connectortest.FreeAddress(t)
	schema := batch.Schema{
		{Name: "window_start", Type: batch.Timestamp}, {Name: "path", Type: batch.Text}, {Name: "status", Type: batch.BigInt},
		{Name: "rows(*)", Type: batch.BigInt}, {Name: "mean", Type: batch.Double},
	}
	s, err := connectors.OpenSink(connectortest.HostWith(map[string]string{"T": "token"}), connectortest.SinkOf("connector", "prometheus", "address", address, "labels", "status", "token_secret", "T"), schema)
	connectortest.Must(t, err)
	defer s.Close()
	rows := batch.New(schema)
	for i, path := range []string{"/", "\"} 1\nevil{a=\"\\", "/"} {
		rows.Columns[0].AppendInt(0)
		rows.Columns[1].AppendString(path)
		rows.Columns[2].AppendInt(200)
		rows.Columns[3].AppendInt(int64(i))
		if rows.Len++; i == 1 {
			rows.Columns[4].AppendNull()
		} else {
			rows.Columns[4].AppendFloat(math.Inf(1))
		}
	}
	connectortest.Must(t, s.Write(t.Context(), connector.Delivery{Batches: func(yield func(*batch.Batch, error) bool) { yield(rows, nil) }}))
	want := `# HELP out_rows The latest result of a query.
# TYPE out_rows gauge
out_rows{path="/",status="200"} 2
out_rows{path="\"} 1\nevil{a=\"\\",status="200"} 1
# HELP out_mean The latest result of a query.
# TYPE out_mean gauge
out_mean{path="/",status="200"} +Inf
`
	if got := scrape(t, "any:token@"+address); got != want {
		t.Errorf("scraped\n%s", got)
	}
	t.Run("promtool", func(t *testing.T) { checkWithPromtool(t, want) })
	if got := scrape(t, address); strings.Contains(got, "out_rows") {
		t.Errorf("without the token: %s", got)
	}
	prometheus.Record(s, rows, time.Now().Add(-time.Hour))
	if got := scrape(t, "any:token@"+address); strings.Contains(got, "{") {
		t.Errorf("old samples are kept: %s", got)
	}
}

// gaugeDelivery has a row for each "time site status n". A time of - is NULL.
func gaugeDelivery(t *testing.T, schema batch.Schema, text string) connector.Delivery {
	rows := batch.New(schema)
	for row := range strings.SplitSeq(text, ", ") {
		for i, word := range strings.Fields(row) {
			switch {
			case word == "-":
				rows.Columns[i].AppendNull()
			case schema[i].Type == batch.Text:
				rows.Columns[i].AppendString(word)
			default:
				n, err := strconv.ParseInt(word, 10, 64)
				connectortest.Must(t, err)
				rows.Columns[i].AppendInt(n)
			}
		}
		rows.Len++
	}
	return connector.Delivery{Batches: func(yield func(*batch.Batch, error) bool) { yield(rows, nil) }}
}

func TestPrometheusServesTheLatest(t *testing.T) {
	schema := batch.Schema{{Name: "t", Type: batch.Timestamp}, {Name: "site", Type: batch.Text}, {Name: "status", Type: batch.BigInt}, {Name: "n", Type: batch.BigInt}}
	keys := []string{"site", "status"}
	windows := spec.Series{Keys: keys, Time: "t", Windowed: true}
	brief := strings.NewReplacer("# HELP out_n The latest result of a query.\n# TYPE out_n gauge\n", "", `out_n{site="`, "", `",status="`, " ", `"}`, "", "\n", "; ")
	for name, c := range map[string]struct {
		series     spec.Series
		deliveries []string
		want       string
		warns      bool
	}{
		"a window replaces the last":   {series: windows, deliveries: []string{"1 a 200 5, 1 a 500 2", "2 a 200 7"}, want: "a 200 7; "},
		"several windows come at once": {series: windows, deliveries: []string{"1 a 500 2, 2 b 200 1, 2 a 200 7"}, want: "a 200 7; b 200 1; "},
		"a window comes in two parts":  {series: windows, deliveries: []string{"1 a 404 1, 2 a 200 7", "2 a 500 1"}, want: "a 200 7; a 500 1; "},
		"an old window comes late":     {series: windows, deliveries: []string{"2 a 200 7", "1 a 200 5, 1 a 500 2"}, want: "a 200 7; "},
		"a key is not selected":        {series: windows, deliveries: []string{"1 a 200 5, 1 a 200 6"}, want: "a 200 6; ", warns: true},
		"nodes close their own windows": {
			series:     spec.Series{Keys: keys, Time: "t", Windowed: true, Node: "site"},
			deliveries: []string{"2 a 500 1, 3 a 200 2", "1 b 500 3", "2 b 200 4"}, want: "a 200 2; b 200 4; ",
		},
		"an older row comes later": {
			series: spec.Series{Keys: keys, Time: "t"}, deliveries: []string{"5 a 200 1, 4 a 200 2, 1 b 200 3", "3 a 200 4, 1 b 200 5"}, want: "a 200 1; b 200 5; ",
		},
		"the source has no watermark": {series: spec.Series{Keys: keys}, deliveries: []string{"5 a 200 1, 4 a 200 2"}, want: "a 200 1; "},
		"a row has no time":           {series: spec.Series{Keys: keys, Time: "t"}, deliveries: []string{"5 a 200 1, - a 200 2"}, want: "a 200 2; "},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			address := connectortest.FreeAddress(t)
			sink := connectortest.SinkOf("connector", "prometheus", "address", address)
			sink.Series = c.series
			s, err := connectors.OpenSink(&connector.Host{Log: slog.New(slog.NewTextHandler(&log, nil))}, sink, schema)
			connectortest.Must(t, err)
			defer s.Close()
			for _, rows := range c.deliveries {
				connectortest.Must(t, s.Write(t.Context(), gaugeDelivery(t, schema, rows)))
			}
			if got := brief.Replace(scrape(t, address)); got != c.want || strings.Contains(log.String(), "the same labels") != c.warns {
				t.Errorf("scraped %q, want %q; logged %q", got, c.want, &log)
			}
		})
	}
}
