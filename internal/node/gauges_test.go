package node_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector/connectortest"
)

// samplesAt returns the lines of a scrape that are not comments, or nothing while no sink listens.
func samplesAt(address string) (samples string) {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	for line := range strings.Lines(string(body)) {
		if line[0] != '#' {
			samples += line
		}
	}
	return samples
}

// The two queries share their state, and only one selects its window.
func TestGaugesAreThoseOfTheNewestWindow(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 0, 1, 2, 3, 11, 13, 20)
	script := `CREATE SOURCE ticks (ts TIMESTAMP, s BIGINT, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
		WITH (path = '{node}.jsonl', nodes = 'role=pop', idle_timeout = '1h');`
	addresses := []string{connectortest.FreeAddress(t), connectortest.FreeAddress(t)}
	for i, window := range []string{"window_start,", ""} {
		script += fmt.Sprintf(`CREATE SINK out%[1]d WITH (connector = 'prometheus', address = '%s', namespace = 'ticks', node = 'hq');
			CREATE QUERY q%[1]d INTO out%[1]d AS SELECT %[3]s s %% 2 AS odd, count(*) AS n
			FROM TUMBLE(ticks, ts, INTERVAL '10 seconds') GROUP BY window_start, odd;`, i, addresses[i], window)
	}
	o.apply(script)
	serves := func(want string) {
		for _, address := range addresses {
			o.await(want, func() bool { return samplesAt(address) == want })
		}
	}
	serves("ticks_n{odd=\"1\"} 2\n")
	if changes, err := o.try(script, apply.Options{}); err != nil || strings.Count(changes, "unchanged") != 5 {
		t.Errorf("applied again: %s, %v", changes, err)
	}
	o.restart("hq", nil)
	o.log("a", 22, 24, 30)
	serves("ticks_n{odd=\"0\"} 3\n")
}
