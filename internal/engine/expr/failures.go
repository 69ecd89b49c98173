package expr

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/weirstream/weir/internal/engine/keys"
)

const (
	// keptReasons is how many failures of a batch are explained. The rest are only marked, which costs no memory.
	keptReasons = 5
	// shownValue is how many bytes of a value a reason quotes.
	shownValue = 60
)

// problem is why a row has no value. As a constant it is returned without allocating.
type problem string

func (p problem) Error() string { return string(p) }

const (
	errOverflow  problem = "overflow"
	errRange     problem = "out of range"
	errTimeRange problem = "outside the years 1678 to 2261"
	errTooLong   problem = "the result is too long (the limit is 64 KB, plus 8 times the text that it is made from)"
	errTooMuch   problem = "this expression pads one batch with more than 64 MB of text"
)

// Failure is a row that has no value, and why.
type Failure struct {
	Row    int
	Reason string
}

// Failures marks the rows of one batch for which some expression failed. The zero value has none.
type Failures struct {
	marked []bool
	count  int
	first  []Failure
}

// Count returns the number of rows that failed.
func (f *Failures) Count() int { return f.count }

// Failed reports whether a row failed.
func (f *Failures) Failed(row int) bool { return row < len(f.marked) && f.marked[row] }

// First returns the lowest few rows that failed, in order.
func (f *Failures) First() []Failure { return f.first }

// Survivors returns the rows below n that did not fail.
func (f *Failures) Survivors(n int) []int32 { return f.remove(keys.Sequence[int32](n)) }

// remove drops failed rows, in place.
func (f *Failures) remove(rows []int32) []int32 {
	if f.count == 0 {
		return rows
	}
	return slices.DeleteFunc(rows, func(row int32) bool { return f.Failed(int(row)) })
}

// mark records a row's first failure. It asks for the reason only if that will be kept.
func (f *Failures) mark(row int, reason func() string) {
	if f.Failed(row) {
		return
	}
	f.marked = append(f.marked, make([]bool, max(row+1-len(f.marked), 0))...)
	f.marked[row] = true
	f.count++
	at, _ := slices.BinarySearchFunc(f.first, row, func(kept Failure, row int) int { return kept.Row - row })
	if at < keptReasons {
		f.first = slices.Insert(f.first, at, Failure{Row: row, Reason: reason()})
		f.first = f.first[:min(len(f.first), keptReasons)]
	}
}

// explain gives the operation with the current row's values, and what went wrong.
func (c *call) explain(err error) string {
	values := make([]string, min(len(c.args), 4))
	for k := range values {
		values[k] = literal(&c.args[k].Column, c.args[k].place(c.i))
		if len(values[k]) > shownValue {
			values[k] = strings.ToValidUTF8(values[k][:shownValue], "") + "...'"
		}
	}
	reason := c.expr.describeWith(values) + ": " + err.Error()
	if strings.ContainsFunc(reason, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strings.Trim(strconv.QuoteToGraphic(reason), `"`) // a row must not steer a terminal or forge a log line
	}
	return reason
}
