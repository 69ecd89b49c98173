// Package batch holds rows as typed columns, and encodes them for links and disks.
//
// A batch that has been handed on is read-only, so batches may share columns. The exception is a [Chunk], whose memory
// its reader takes back.
package batch

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/xslices"
)

// Type is a column's type. The numbers are stored: add to the end.
type Type uint8

// The types. Blob and HugeInt cannot be declared: they hold aggregate states and integer sums. Their numbers are stored,
// so a new one goes last.
const (
	Boolean Type = iota + 1
	BigInt
	Double
	Text
	Timestamp // nanoseconds since the Unix epoch
	Interval  // nanoseconds
	JSON
	Blob
	HugeInt
)

// The ends of event time. A watermark starts at MinTime, and is MaxTime once its input has ended.
const (
	MinTime int64 = math.MinInt64
	MaxTime int64 = math.MaxInt64
)

// String returns the type's name in SQL.
func (t Type) String() string {
	names := [...]string{"NULL", "BOOLEAN", "BIGINT", "DOUBLE", "TEXT", "TIMESTAMP", "INTERVAL", "JSON", "BLOB", "HUGEINT"}
	if int(t) >= len(names) {
		return fmt.Sprintf("type %d", t)
	}
	return names[t]
}

// IsInt reports whether values of this type are kept in [Column.Ints].
func (t Type) IsInt() bool { return t == Boolean || t == BigInt || t == Timestamp || t == Interval }

// IsBytes reports whether values of this type are kept in [Column.Bytes].
func (t Type) IsBytes() bool { return t == Text || t == JSON || t == Blob }

// Field is a column's name and type.
type Field struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// Schema describes a batch's columns, in order.
type Schema []Field

// Index returns the position of the named column, ignoring letter case, or -1.
func (s Schema) Index(name string) int {
	return slices.IndexFunc(s, func(field Field) bool { return strings.EqualFold(field.Name, name) })
}

// Names returns the columns' names.
func (s Schema) Names() []string {
	return xslices.Map(s, func(field Field) string { return field.Name })
}

// Types returns the columns' types.
func (s Schema) Types() []Type { return xslices.Map(s, func(field Field) Type { return field.Type }) }
