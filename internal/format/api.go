// Package format turns bytes into batches and back. It does no I/O.
package format

import (
	"errors"
	"time"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/spec"
)

const (
	// MaxRecord is the longest line or record, in bytes of UTF-8.
	MaxRecord = 4 << 20
	// MaxBuffer is the most that a reader need hold: if Cut finds no record in this much, the first line is too long.
	MaxBuffer = 2*MaxRecord + 8
	// HeadSize is how much of a file Begin looks at.
	HeadSize = 64 << 10
	// SampleSize is how much of a file Detect should be given.
	SampleSize = 1 << 20
)

// ErrShort means that Begin needs more of the input.
var ErrShort = errors.New("the input ends before its first record")

var errUnbuilt = errors.New("formats are not built yet")

// Format is a source's format and options. It is read-only, so goroutines may share it.
type Format struct{ name string }

// Read reads the option `format` and the options that belong to it. Faults go to r.
func Read(r *spec.OptionReader) *Format { return &Format{name: r.Text("format", "")} }

// Name returns the format's name, or "" when it is still to be detected.
func (f *Format) Name() string { return f.name }

// Columns returns the columns that the format fixes, or nil.
func (f *Format) Columns() batch.Schema { return nil }

// Check reports a declared column that the format can never fill.
func (f *Format) Check(columns batch.Schema) error { return nil }

// Detect returns the format's name and the columns, from a file's head. whole says that the sample is all of it.
func (f *Format) Detect(path string, sample []byte, whole bool) (name string, columns batch.Schema, err error) {
	return "", nil, errUnbuilt
}

// DetectName returns only the format's name, for a source whose columns are declared.
func (f *Format) DetectName(path string, sample []byte) (string, error) { return "", errUnbuilt }

// Widen merges the columns detected in two inputs.
func Widen(a, b batch.Schema) batch.Schema { return a }

// Layout is what the head of one file or connection says about the rest. It is small, and marshals as JSON.
type Layout struct {
	// Offset is the byte at which the records start, and Line is that byte's line, from 1.
	Offset int64 `json:"offset,omitempty"`
	Line   int64 `json:"line,omitempty"`
}

// Begin reads the head of a file or connection. final says that no more input will come.
func (f *Format) Begin(head []byte, final bool, columns batch.Schema) (*Layout, error) {
	return nil, errUnbuilt
}

// Cut returns the length of the whole records in buf, which starts at a record. If final, that is all of buf.
func (l *Layout) Cut(buf []byte, final bool) int { return 0 }

// First returns the length of the first n records of a block that Cut gave, or of all if it has fewer.
func (l *Layout) First(block []byte, n int) int { return 0 }

// Lines counts the line ends in a block.
func (l *Layout) Lines(block []byte) int64 { return 0 }

// LineEnd returns the position after the first line end in buf, or -1.
func (l *Layout) LineEnd(buf []byte) int { return -1 }

// TooLong returns the reject for a line that a reader skips.
func TooLong(line int64, head []byte) batch.Reject { return batch.Reject{Line: line} }

// Decoder decodes blocks or messages, on one goroutine at a time.
type Decoder struct{}

// NewDecoder returns a decoder. It validates every column, and stores those needed (all, if needed is nil).
func (f *Format) NewDecoder(columns batch.Schema, needed []bool) *Decoder { return &Decoder{} }

// Decode appends a block's rows, lines and rejects to out, and returns the line after the block.
func (d *Decoder) Decode(out *batch.Chunk, l *Layout, block []byte, line int64, now time.Time) int64 {
	return line
}

// DecodeMessage appends the rows and rejects of one message to out.
func (d *Decoder) DecodeMessage(out *batch.Chunk, message []byte, now time.Time) {}

// Seen reports, by column, whether any input so far has had the field.
func (d *Decoder) Seen() []bool { return nil }

// Reset empties a chunk and keeps its memory.
func Reset(c *batch.Chunk) {}

// Encoder writes rows as text.
type Encoder interface {
	// Header appends what stands once before all rows.
	Header(dst []byte) []byte
	// Append appends the rows, each ending in a newline.
	Append(dst []byte, rows *batch.Batch) []byte
}

// ReadOutput reads a sink's option `format` and those that belong to it, and returns the name. Faults go to r.
func ReadOutput(r *spec.OptionReader, fallback string) string { return r.Text("format", fallback) }

// NewEncoder returns the encoder of a format. It ignores options that are not its own.
func NewEncoder(name string, schema batch.Schema, options spec.Options) (Encoder, error) {
	return nil, errUnbuilt
}

// Table writes aligned columns for a terminal.
type Table struct{ Encoder }

// NewTable returns a table.
func NewTable(schema batch.Schema) *Table { return &Table{} }
