package expr

import (
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// Bounds on the text that functions make. The first two go by the row, so batching cannot change which rows they stop.
const (
	freeText   = 64 << 10
	textGrowth = 8
	// maxPadding is a last guard for the node's memory. It counts, over a batch, the text that rows make beyond smallText
	// and their textGrowth.
	maxPadding = 64 << 20
	smallText  = 1 << 10
)

// kernel computes a function.
type kernel struct {
	// row appends the current row's result to c.out, or returns why there is none.
	row rowFunc
	// bulk, if set, tries all rows in one loop, with no regard to NULLs. If it declines, row is used.
	bulk func(c *call, n int) bool
	// seesNulls is set if row is to be called with NULL arguments. Otherwise they make the result NULL.
	seesNulls bool
	// total is set if no row fails.
	total bool
}

type rowFunc func(c *call) error

// call is a function at work on its arguments, at row i of a selection.
type call struct {
	frame *frame
	expr  *Expr
	rows  selection
	args  []vector
	i     int
	out   batch.Column
	// These last from row to row, so that a row allocates nothing.
	scratch, spare []byte
	pattern        *pattern
	zones          map[string]*time.Location // nil for a name that is unknown
	canonical      keys.Canonicalizer
}

func (fr *frame) apply(e *Expr, s selection) vector {
	c := &call{frame: fr, expr: e, rows: s, args: make([]vector, len(e.args))}
	for k, arg := range e.args {
		c.args[k] = fr.eval(arg, s)
	}
	var nulls []bool
	if !e.kernel.seesNulls {
		nulls = c.anyNull()
	}
	c.out = newColumn(e.Type, s.n)
	if e.kernel.bulk != nil && e.kernel.bulk(c, s.n) {
		c.blank(nulls)
		return dense(c.out)
	}
	for c.i = 0; c.i < s.n; c.i++ {
		if nulls != nil && nulls[c.i] {
			c.out.AppendNull()
		} else if err := c.run(); err != nil {
			c.out.Truncate(c.i)
			c.out.AppendNull()
			fr.failures.mark(s.row(c.i), func() string { return c.explain(err) })
		}
	}
	return dense(c.out)
}

func (c *call) run() error {
	if !c.out.Type.IsBytes() || c.expr.kernel.total {
		return c.expr.kernel.row(c)
	}
	if c.frame.padding > maxPadding {
		return errTooMuch
	}
	if err := c.expr.kernel.row(c); err != nil {
		return err
	}
	if size := int64(len(c.out.At(c.i))); size > smallText {
		if !c.fits(size) {
			return errTooLong
		}
		c.frame.padding += max(size-smallText-textGrowth*c.inputSize(), 0)
	}
	return nil
}

// fits reports whether this row may have a result of that many bytes.
func (c *call) fits(size int64) bool {
	return size <= freeText || size <= freeText+textGrowth*c.inputSize()
}

// inputSize is the length of the text in this row of the batch that the expression reads.
func (c *call) inputSize() (size int64) {
	for _, index := range c.expr.columns {
		if column := &c.frame.batch.Columns[index]; column.Type.IsBytes() {
			size += int64(len(column.At(c.rows.row(c.i))))
		}
	}
	return size
}

// overgrown reports whether the text being appended to c.out.Bytes has passed its limit. Loops that could go far past it
// ask as they go.
func (c *call) overgrown() bool {
	start := 0
	if c.i > 0 {
		start = int(c.out.Ends[c.i-1])
	}
	return !c.fits(int64(len(c.out.Bytes) - start))
}

// anyNull marks the rows that have a NULL argument. It returns nil if no argument has NULLs.
func (c *call) anyNull() []bool {
	var nulls []bool
	for k := range c.args {
		v := &c.args[k]
		if len(v.Nulls) == 0 {
			continue
		}
		if nulls == nil {
			nulls = make([]bool, c.rows.n)
		}
		for i := range nulls {
			if v.Nulls[v.place(i)] {
				nulls[i] = true
			}
		}
	}
	return nulls
}

// blank makes NULLs of the marked rows of a bulk result.
func (c *call) blank(nulls []bool) {
	c.out.Nulls = nulls
	for i, null := range nulls {
		switch {
		case !null:
		case c.out.Type == double:
			c.out.Floats[i] = 0
		default:
			c.out.Ints[i] = 0
		}
	}
}

// The arguments, by position.

func (c *call) int(k int) int64         { return c.args[k].Ints[c.i&c.args[k].mask] }
func (c *call) float(k int) float64     { return c.args[k].Floats[c.i&c.args[k].mask] }
func (c *call) wide(k int) batch.Int128 { return c.args[k].Wides[c.i&c.args[k].mask] }
func (c *call) text(k int) []byte       { return c.args[k].At(c.args[k].place(c.i)) }
func (c *call) null(k int) bool         { return c.args[k].null(c.i) }

func (c *call) value(k int) (*batch.Column, int) { return &c.args[k].Column, c.args[k].place(c.i) }

// intOr returns an optional argument.
func (c *call) intOr(k int, absent int64) int64 {
	if k < len(c.args) {
		return c.int(k)
	}
	return absent
}

// The results. Each returns nil, so that a row function can end with it.

func (c *call) giveInt(v int64) error {
	c.out.AppendInt(v)
	return nil
}

func (c *call) giveBool(v bool) error { return c.giveInt(bit(v)) }

func (c *call) giveFloat(v float64) error {
	c.out.AppendFloat(v)
	return nil
}

func (c *call) giveWide(v batch.Int128) error {
	c.out.AppendWide(v)
	return nil
}

func (c *call) giveText(v []byte) error {
	c.out.AppendBytes(v)
	return nil
}

// giveBuilt takes c.out.Bytes with the result appended.
func (c *call) giveBuilt(extended []byte) error {
	c.out.Bytes = extended
	c.out.EndValue()
	return nil
}

func (c *call) giveArg(k int) error {
	c.out.AppendRow(c.value(k))
	return nil
}

func (c *call) giveNull() error {
	c.out.AppendNull()
	return nil
}

// giveChecked takes the result of arithmetic that may have overflowed.
func (c *call) giveChecked(v int64, ok bool) error {
	switch {
	case ok:
		return c.giveInt(v)
	case c.out.Type == timestamp:
		return errTimeRange
	}
	return errOverflow
}

func bit(v bool) int64 {
	if v {
		return 1
	}
	return 0
}
