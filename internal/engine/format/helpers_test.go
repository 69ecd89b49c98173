package format

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// testNow is 00:00:03 on 1 January 2027 at +08:00.
var testNow = time.Date(2026, 12, 31, 16, 0, 3, 0, time.UTC)

// schemaOf reads "a BIGINT, b TEXT".
func schemaOf(text string) batch.Schema {
	var schema batch.Schema
	for part := range strings.SplitSeq(text, ", ") {
		for typ := batch.Boolean; typ <= batch.HugeInt; typ++ {
			if name, ok := strings.CutSuffix(part, " "+typ.String()); ok {
				schema = append(schema, batch.Field{Name: name, Type: typ})
			}
		}
	}
	return schema
}

func describe(schema batch.Schema) string {
	var parts []string
	for _, field := range schema {
		parts = append(parts, field.Name+" "+field.Type.String())
	}
	return strings.Join(parts, ", ")
}

// optionsOf reads "csv & delimiter=;".
func optionsOf(text string) spec.Options {
	options := spec.Options{}
	for part := range strings.SplitSeq(text, " & ") {
		if key, value, ok := strings.Cut(part, "="); ok {
			options[key] = value
		} else if part != "" {
			options["format"] = part
		}
	}
	return options
}

func formatOf(t testing.TB, options string) *Format {
	t.Helper()
	r := optionsOf(options).Reader()
	f := Read(r)
	if err := r.Done(); err != nil {
		t.Fatal(err)
	}
	return f
}

// decodeFile reads input as a reader would if step bytes arrived at a time, with its layout taken from a checkpoint.
func decodeFile(t testing.TB, f *Format, columns batch.Schema, needed []bool, input []byte, step int) (*batch.Chunk, error) {
	t.Helper()
	first, err := f.Begin(input, true, columns)
	if err != nil {
		return nil, err
	}
	l := &Layout{}
	if stored, err := json.Marshal(first); err != nil || json.Unmarshal(stored, l) != nil {
		t.Fatalf("the layout %+v does not survive a checkpoint", first)
	}
	d, out, line := f.NewDecoder(columns, needed), &batch.Chunk{Rows: batch.New(columns)}, l.Line
	for start, end := int(l.Offset), int(l.Offset); start < len(input); {
		end = min(end+step, len(input))
		block := input[start:end]
		block = block[:f.Cut(l, block, end == len(input))]
		next := d.Decode(out, l, block, line, testNow)
		if next != line+l.Lines(block) {
			t.Fatalf("Decode counted %d lines in %q, and Lines %d", next-line, block, l.Lines(block))
		}
		start, line, l = start+len(block), next, cmp.Or(d.Outcome().Layout, l)
	}
	if len(out.Lines) != out.Rows.Len {
		t.Fatalf("%d rows have %d lines", out.Rows.Len, len(out.Lines))
	}
	return out, nil
}

// detect returns the format and the columns of a whole input.
func detect(f *Format, path string, input []byte) (*Format, Detected, error) {
	named := *f
	var err error
	if named.name, err = f.DetectName(path, input); err != nil || named.Columns() != nil {
		return &named, Detected{Columns: named.Columns()}, err
	}
	l, err := named.Begin(input, true, nil)
	if err != nil {
		return &named, Detected{}, err
	}
	var out batch.Chunk
	d := named.NewSurveyor()
	d.Decode(&out, l, input[l.Offset:], l.Line, testNow)
	found, err := d.Outcome().Survey.Result()
	if err != nil && len(out.Rejects) > 0 {
		err = errors.New(out.Rejects[0].Reason)
	}
	return named.Detected(found.Keys), found, err
}

// render writes a row a line with | between values, and then a line for each reject.
func render(out *batch.Chunk) string {
	var lines []string
	for row := range out.Rows.Len {
		var values []string
		for i := range out.Rows.Columns {
			if c := &out.Rows.Columns[i]; c.IsNull(row) {
				values = append(values, "NULL")
			} else {
				values = append(values, string(AppendValue(nil, c, row)))
			}
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	for _, reject := range out.Rejects {
		lines = append(lines, fmt.Sprintf("!%d %s", reject.Line, reject.Reason))
	}
	return strings.Join(lines, "\n")
}

// A reading is an input and its rendering, in which … stands for any text. An error is rendered as "error: " and its text.
type reading struct{ name, options, columns, input, want string }

func checkReadings(t *testing.T, readings []reading) {
	t.Helper()
	for _, r := range readings {
		t.Run(r.name, func(t *testing.T) {
			f, columns := formatOf(t, r.options), schemaOf(r.columns)
			if columns == nil {
				columns = f.Columns()
			}
			for _, step := range []int{len(r.input), 1 + len(r.input)/50, 7 + len(r.input)/5} {
				out, err := decodeFile(t, f, columns, nil, []byte(r.input), step)
				got := fmt.Sprint("error: ", err)
				if err == nil {
					got = render(out)
				}
				if !matches(got, r.want) {
					t.Fatalf("in steps of %d bytes, got\n%.2000s\nwant\n%s", step, got, r.want)
				}
			}
		})
	}
}

func matches(got, want string) bool {
	if strings.Count(got, "\n") != strings.Count(want, "\n") {
		return false
	}
	parts := strings.Split(want, "…")
	got, ok := strings.CutPrefix(got, parts[0])
	for _, part := range parts[1:] {
		var found bool
		_, got, found = strings.Cut(got, part)
		ok = ok && found
	}
	return ok && (got == "" || strings.HasSuffix(want, "…"))
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var raw []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		raw = order.AppendUint16(raw, unit)
	}
	return string(raw)
}
