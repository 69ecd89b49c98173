package sqltest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// mostShown is how many rows of each kind of difference are listed.
const mostShown = 10

// compare returns the rows that only the results have, or only the file.
func compare(path string, rows *batch.Batch, schema batch.Schema) []string {
	got, err := readRows(bytes.NewReader(format.NewEncoder("json", schema).Append(nil, rows)), schema)
	if err != nil {
		return []string{err.Error()}
	}
	file, err := os.Open(path)
	if err != nil {
		return append([]string{fmt.Sprintf("write the rows that it should give to %s; it gave %d", path, rows.Len)}, surplus("", got, nil)...)
	}
	defer file.Close()
	want, err := readRows(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), schema)
	if err != nil {
		return []string{fmt.Sprintf("%s: %v", path, err)}
	}
	return append(surplus("missing: ", want, got), surplus("unexpected: ", got, want)...)
}

// surplus lists the rows of which one side has more.
func surplus(label string, these, others map[string]int) (lines []string) {
	for _, row := range slices.Sorted(maps.Keys(these)) {
		for range these[row] - others[row] {
			lines = append(lines, label+row)
		}
	}
	if n := len(lines); n > mostShown {
		return append(lines[:mostShown], fmt.Sprintf("%s%d more", label, n-mostShown))
	}
	return lines
}

// readRows counts JSON objects, each written in one way however it was spelt.
func readRows(text io.Reader, schema batch.Schema) (map[string]int, error) {
	decoder, rows := json.NewDecoder(text), map[string]int{}
	decoder.UseNumber()
	for number := 1; ; number++ {
		var row map[string]any
		if err := decoder.Decode(&row); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, fmt.Errorf("row %d is not a JSON object: %w", number, err)
		}
		plain := map[string]any{}
		for key, value := range row {
			kind := batch.Text
			if i := schema.Index(key); i >= 0 {
				key, kind = schema[i].Name, schema[i].Type
			}
			if value != nil {
				plain[key] = canonical(value, kind)
			}
		}
		var line strings.Builder
		encoder := json.NewEncoder(&line)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(plain); err != nil {
			return nil, err
		}
		rows[strings.TrimSpace(line.String())]++
	}
}

// canonical rounds a DOUBLE to 12 digits, since a sum depends on the order of its terms.
func canonical(value any, kind batch.Type) any {
	switch v := value.(type) {
	case json.Number:
		if f, err := v.Float64(); err == nil && kind == batch.Double {
			return json.Number(fmt.Sprintf("%.12g", f))
		}
		if n, _, err := big.ParseFloat(v.String(), 10, 128, big.ToNearestEven); err == nil {
			return json.Number(n.Text('g', 39))
		}
	case string:
		var times scalar.TimeReader
		times.Reset(scalar.TimeRules{}, time.Now())
		if t, err := times.Read([]byte(v)); err == nil && kind == batch.Timestamp {
			return time.Unix(0, t).UTC()
		}
	}
	return value
}
