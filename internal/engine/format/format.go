// Package format turns bytes into batches and back. It does no I/O.
//
// A reader gives the head of a file to [Format.Begin], and keeps the [Layout] that it returns. It then cuts the rest into
// blocks of whole records with [Format.Cut]. Any [Decoder] may decode any of them, and where they were cut never changes
// a row. A header inside a block gives the layout of those after it, which are cut as before. All offsets count the
// input's own bytes, whatever its encoding.
package format

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
	"github.com/weirstream/weir/internal/engine/spec"
)

const (
	// MaxRecord is the longest line or record, in bytes of UTF-8.
	MaxRecord = 4 << 20
	// MaxBuffer is the most that a reader need hold: if Cut finds no record in this much, the first line is too long.
	MaxBuffer = 2*MaxRecord + 8
	// HeadSize is how much of a file Begin looks at.
	HeadSize = 64 << 10
)

// parser reads a format that is no table, line by line.
type parser struct {
	parse func(d *Decoder, line []byte) error
	// columns are those that the format fixes, and aliases the names that other tools give them.
	columns batch.Schema
	aliases map[string]string
}

var parsers = map[string]parser{
	"json":     {parse: (*Decoder).parseJSON},
	"logfmt":   {parse: (*Decoder).parseLogfmt},
	"nginx":    {parse: (*Decoder).parseTemplate},
	"lines":    {parse: (*Decoder).parseLine, columns: batch.Schema{{Name: "line", Type: batch.Text}}},
	"combined": {parse: (*Decoder).parseCombined, columns: combinedColumns},
	"syslog":   {parse: (*Decoder).parseSyslog, columns: syslogColumns, aliases: syslogAliases},
	"cri":      {columns: containerColumns[:containerAttrs], aliases: containerAliases},
	"docker":   {columns: containerColumns, aliases: containerAliases},
}

// Format is a source's format and options. It is read-only, so goroutines may share it.
type Format struct {
	name     string
	encoding string
	skip     int
	nulls    []string
	times    scalar.TimeRules
	// notation is nil unless an option sets it.
	notation *scalar.Notation
	template *template
	// comment starts the lines that are skipped. Unless it is given, remarks are.
	comment      string
	commentGiven bool
	multiline    *multiline
	patience     time.Duration

	// detected says that the columns were detected, and keys gives the column of each key that is not its name.
	detected bool
	keys     map[string]string
	// framed says that each message is a frame or a datagram of a socket.
	framed bool

	// For csv and tsv. delimiter is 0 and header is empty when they are to be detected.
	delimiter byte
	header    string
	trim      bool
}

// Read reads the option `format` and the options that belong to it. Faults go to r.
func Read(r *spec.OptionReader) *Format {
	f := &Format{name: r.Choice("format", "", "json", "csv", "tsv", "logfmt", "syslog", "lines", "combined", "nginx",
		"w3c", "zeek", "cri", "docker")}
	f.encoding = readEncoding(r)
	f.readValueOptions(r)
	if text, ok := r.Lookup("skip"); ok {
		var err error
		f.skip, err = strconv.Atoi(text)
		if err != nil || f.skip < 0 {
			r.Fail("skip", fmt.Sprintf("skip: '%s' is not a number of lines", text))
		}
	}
	f.readTemplate(r)
	f.readMultiline(r)
	f.comment, f.commentGiven = r.Lookup("comment")
	if strings.ContainsAny(f.comment, "\r\n") || strings.HasPrefix(f.comment, " ") {
		r.Fail("comment", "comment: give the text that starts a line of comment, such as '#'")
	}
	if f.name == "" || f.Delimited() {
		f.delimiter = readDelimiter(r, 0)
		f.header = r.Choice("header", "", "true", "false")
		f.trim = r.Bool("trim", false)
	}
	return f
}

func (f *Format) readValueOptions(r *spec.OptionReader) {
	if text, ok := r.Lookup("nullstr"); ok {
		f.nulls = strings.Split(text, "|")
	}
	switch r.Choice("decimal_separator", "", ".", ",") {
	case ".":
		f.notation = &scalar.Notation{Mark: scalar.Point, Grouped: true}
	case ",":
		f.notation = &scalar.Notation{Mark: scalar.Comma, Grouped: true}
	}
	if text, ok := r.Lookup("time_format"); ok {
		if err := scalar.CheckTimeFormat(text); err != nil {
			r.Fail("time_format", "time_format: "+err.Error())
		} else {
			f.times.Format = text
		}
	}
	if text, ok := r.Lookup("timezone"); ok {
		f.times.Zone, ok = zoneNamed(text)
		if !ok {
			r.Fail("timezone", fmt.Sprintf("unknown timezone '%s': write it like 'Europe/Berlin', 'UTC' or '+08:00'", text))
		}
	}
}

func zoneNamed(name string) (*time.Location, bool) {
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, name); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(name, offset), true
		}
	}
	if strings.EqualFold(name, "utc") {
		return nil, true
	}
	// Local would differ from node to node.
	zone, err := time.LoadLocation(name)
	return zone, err == nil && name != "" && name != "Local"
}

func (f *Format) readTemplate(r *spec.OptionReader) {
	if f.name == "nginx" {
		r.Required("log_format", "$remote_addr [$time_local] $status")
	}
	text, ok := r.Lookup("log_format")
	if !ok {
		return
	}
	if f.name != "" && f.name != "nginx" && f.name != "combined" {
		r.Fail("log_format", "log_format needs format = 'nginx'")
		return
	}
	var err error
	f.template, err = compileTemplate(text)
	if err != nil {
		r.Fail("log_format", "log_format: "+err.Error())
	}
	f.name = "nginx"
}

func readDelimiter(r *spec.OptionReader, fallback byte) byte {
	text, ok := r.Lookup("delimiter")
	switch {
	case !ok:
		return fallback
	case text == `\t` || strings.EqualFold(text, "tab"):
		return '\t'
	case len(text) != 1 || text[0] == 0 || text[0] >= 0x80 || strings.ContainsAny(text, "\"\r\n"):
		r.Fail("delimiter", `delimiter: give one ASCII character, such as ';' or '\t'`)
		return fallback
	}
	return text[0]
}

// Name returns the format's name, or "" when it is still to be detected.
func (f *Format) Name() string { return f.name }

// Detected returns the format for columns that a [Survey] gave, with its keys. Such columns take a placeholder for NULL,
// and refuse a value that they would change.
func (f *Format) Detected(keys map[string]string) *Format {
	changed := *f
	changed.detected, changed.keys = true, keys
	return &changed
}

// Framed returns the format for the messages of a socket.
func (f *Format) Framed() *Format {
	changed := *f
	changed.framed = true
	return &changed
}

// Delimited reports whether the input is a table, which may have a header.
func (f *Format) Delimited() bool { return f.name == "csv" || f.name == "tsv" || f.directed() }

func (f *Format) directed() bool { return f.name == "w3c" || f.name == "zeek" }

// hasPrefix is false for an empty prefix.
func hasPrefix(text []byte, prefix string) bool {
	return prefix != "" && len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// Columns returns the columns that the format fixes, or nil.
func (f *Format) Columns() batch.Schema {
	if f.template != nil {
		return slices.Clone(f.template.columns)
	}
	return slices.Clone(parsers[f.name].columns)
}

// Check reports a declared column that the format can never fill.
func (f *Format) Check(columns batch.Schema) error {
	fixed := f.Columns()
	if fixed == nil {
		return nil
	}
	taken := make([]string, len(fixed))
	for _, column := range columns {
		i := f.fieldOf(fixed, column.Name)
		switch {
		case i < 0:
			return fmt.Errorf("the format %s has no column %s%s", f.name, column.Name, spec.Hint(column.Name, fixed.Names()))
		case taken[i] != "":
			return fmt.Errorf("the columns %s and %s are both the format's %s: declare one", taken[i], column.Name, fixed[i].Name)
		}
		taken[i] = column.Name
	}
	return nil
}

// fieldOf returns which of the format's fixed columns a declared name means, or -1.
func (f *Format) fieldOf(fixed batch.Schema, name string) int {
	if f.name == "lines" {
		return 0
	}
	return fixed.Index(cmp.Or(parsers[f.name].aliases[strings.ToLower(name)], name))
}
