package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// ContentType is that of Prometheus's text format.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// exposition gathers samples by metric, as the format demands, whatever order they come in.
type exposition map[string]*family

type family struct {
	help string
	// samples is by the text of the labels.
	samples map[string]float64
}

// add adds to a sample. Labels alternate between name and value. A metric whose name ends in _total is a counter.
func (e exposition) add(name, help string, value float64, labels ...string) {
	if e[name] == nil {
		e[name] = &family{help, map[string]float64{}}
	}
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+"="+quote(pair[1]))
	}
	key := ""
	if pairs != nil {
		key = "{" + strings.Join(pairs, ",") + "}"
	}
	e[name].samples[key] += value
}

func quote(value string) string {
	value = strings.ToValidUTF8(value, "\ufffd")
	for _, escape := range [][2]string{{`\`, `\\`}, {`"`, `\"`}, {"\n", `\n`}} {
		value = strings.ReplaceAll(value, escape[0], escape[1])
	}
	return `"` + value + `"`
}

func (e exposition) text() (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		kind, samples := "gauge", e[name].samples
		if strings.HasSuffix(name, "_total") {
			kind = "counter"
		}
		text = fmt.Appendf(text, "# HELP %s %s\n# TYPE %s %s\n", name, e[name].help, name, kind)
		for _, labels := range slices.Sorted(maps.Keys(samples)) {
			text = fmt.Appendf(text, "%s%s %s\n", name, labels, strconv.FormatFloat(samples[labels], 'f', -1, 64))
		}
	}
	return text
}
