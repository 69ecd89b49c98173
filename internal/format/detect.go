package format

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/batch"
)

// ErrEmpty means that a sample has nothing to detect columns from.
var ErrEmpty = errors.New("the input is empty, so its columns cannot be detected: declare them with CREATE SOURCE")

// surveyClock dates the timestamps that have no year while only their type matters.
func surveyClock() time.Time { return time.Date(2000, 12, 31, 0, 0, 0, 0, time.UTC) }

// Detect returns the format's name and the columns, from a file's head. whole says that the sample is all of it.
func (f *Format) Detect(path string, sample []byte, whole bool) (name string, columns batch.Schema, err error) {
	if name, err = f.DetectName(path, sample); err != nil {
		return "", nil, err
	}
	named := *f
	named.name = name
	if columns = named.Columns(); columns == nil {
		columns, err = named.detectColumns(sample, whole)
	}
	return name, columns, err
}

// DetectName returns only the format's name, for a source whose columns are declared.
func (f *Format) DetectName(path string, sample []byte) (string, error) {
	if err := refuseBinary(sample); err != nil || f.name != "" {
		return f.name, err
	}
	switch filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")) {
	case ".json", ".jsonl", ".ndjson":
		return "json", nil
	case ".csv":
		return "csv", nil
	case ".tsv", ".tab":
		return "tsv", nil
	case ".logfmt":
		return "logfmt", nil
	}
	if f.delimiter != 0 || f.header != "" || f.trim {
		return "csv", nil
	}
	return f.sniff(sample[:min(len(sample), HeadSize)])
}

// sniff returns the first format that reads most of the sample.
func (f *Format) sniff(sample []byte) (string, error) {
	trial := *f
	var l *Layout
	for _, trial.name = range []string{"json", "combined", "syslog", "logfmt"} {
		var err error
		if l, err = trial.Begin(sample, true, nil); err != nil {
			return "", err
		}
		var out batch.Chunk
		trial.NewDecoder(trial.Columns(), nil).Decode(&out, l, sample[l.Offset:], 1, surveyClock())
		if out.Rows.Len == 0 && len(out.Rejects) == 0 {
			return "", fmt.Errorf("the format cannot be detected, so set format: %w", ErrEmpty)
		}
		// The sample may end inside the first object.
		text := l.text(new([]byte), sample[l.Offset:])
		if out.Rows.Len >= len(out.Rejects) && trial.confirms(text) || bytes.HasPrefix(bytes.TrimPrefix(text, []byte("[")), []byte(`{"`)) {
			return trial.name, nil
		}
	}
	text := l.text(new([]byte), sample[l.Offset:])
	if startsWithCommaStamp(text) {
		return "lines", nil
	}
	var grids []grid
	for _, delimiter := range f.delimiters() {
		grids = append(grids, splitHead(&fileHead{text: text, whole: true}, delimiter, 2*maxTitleRows))
	}
	// A log whose lines all have one comma is no table, so a table needs a header or a column of values.
	if g := likeliest(grids, 0); g.width > 1 && 4*g.regular >= 3*len(g.rows) {
		first := g.rows[g.firstFullRow()]
		if first.hasValue() || !slices.ContainsFunc(first.fields, func(name []byte) bool { return bytes.ContainsAny(name, ":[=") }) {
			return "csv", nil
		}
	}
	return "lines", nil
}

// startsWithCommaStamp recognises the logs of Python and Log4j, whose 09:30:00,123 INFO is no pair of fields.
func startsWithCommaStamp(text []byte) bool {
	return regexp.MustCompile(`^[^,\n]*\d:\d\d:\d\d,\d{3}[ \]]`).Match(text)
}

// confirms guards the two formats that read nearly any log.
func (f *Format) confirms(text []byte) bool {
	like, lines := 0, 0
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		lines++
		first, rest := cutWord(line)
		switch f.name {
		case "logfmt":
			if key, _, found := bytes.Cut(first, []byte("=")); found && !bytes.ContainsAny(key, ",;|\t") {
				like++
			}
		case "syslog":
			host, rest := cutWord(rest)
			tag, _ := cutWord(rest)
			if line[0]-'0' > 9 || bytes.HasSuffix(tag, []byte(":")) && !bytes.Equal(host, bytes.ToUpper(host)) {
				like++
			}
		default:
			return true
		}
	}
	return 2*like >= lines
}

func (f *Format) detectColumns(sample []byte, whole bool) (batch.Schema, error) {
	l, err := f.Begin(sample, whole, nil)
	if errors.Is(err, ErrShort) {
		// A message, or a live file's only line, has no line end.
		whole = true
		l, err = f.Begin(sample, true, nil)
	}
	if err != nil {
		return nil, err
	}
	block := sample[l.Offset:]
	if size := l.Cut(block, whole); size > 0 {
		block = block[:size]
	}
	d := f.NewDecoder(nil, nil)
	d.survey = &survey{}
	if f.delimited() {
		block = d.surveyTable(l, block)
	}
	var out batch.Chunk
	d.Decode(&out, l, block, l.Line, surveyClock())
	columns, err := d.surveyed()
	switch {
	case err != nil:
		return nil, err
	case d.survey.overflowed:
		return nil, fmt.Errorf("the input has more than %d columns: declare those that you need with CREATE SOURCE", maxDetectedColumns)
	case len(columns) > 0:
		return columns, nil
	case len(out.Rejects) > 0:
		return nil, fmt.Errorf("no line reads as %s; line %d: %s", f.name, out.Rejects[0].Line, out.Rejects[0].Reason)
	}
	return nil, ErrEmpty
}

// Widen merges the columns detected in two inputs.
func Widen(a, b batch.Schema) batch.Schema {
	merged := slices.Clone(a)
	for _, field := range b {
		if i := merged.Index(field.Name); i >= 0 {
			merged[i].Type = wider(merged[i].Type, field.Type)
		} else {
			merged = append(merged, field)
		}
	}
	return merged
}

// wider returns a type that holds the values of both. 0 is the type of no values.
func wider(a, b batch.Type) batch.Type {
	switch {
	case a == b || a == 0 || b == 0:
		return max(a, b)
	case min(a, b) == batch.BigInt && max(a, b) == batch.Double:
		return batch.Double
	case a == batch.JSON || b == batch.JSON:
		return batch.JSON
	}
	return batch.Text
}
