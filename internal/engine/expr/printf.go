package expr

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/format/scalar"
	"github.com/weirstream/weir/internal/engine/sql"
)

const errPlaceholder problem = "a placeholder is not understood; printf takes %s, %5d or %.2f, and format takes {} or {:.2f}"

func (t table) addPrintf() {
	t.add("printf", of(text, anyType), text, nil).optional(1).variadic().prepared(prepareTemplate("%", (*scanner).percentField))
	t.add("format", of(text, anyType), text, nil).optional(1).variadic().prepared(prepareTemplate("{}", (*scanner).braceField))
}

// field is one placeholder of a template.
type field struct {
	before           string // the plain text that leads up to it
	arg              int    // -1 for the next in order
	width, precision int    // precision is -1 if not given
	fill, align      byte
	sign, verb       byte
	zeros, commas    bool
	unsigned         bool // shows a negative number by its bits
}

// oneOf passes and returns the next byte if it is among the choices, and otherwise returns 0.
func (s *scanner) oneOf(choices string) byte {
	before := s.rest
	if s.accept(choices) {
		return before[0]
	}
	return 0
}

func (s *scanner) sizes(f *field) {
	f.precision = -1
	if s.seesDigit() {
		f.width = int(s.number(4))
	}
	f.commas = s.accept(",") || f.commas
	if s.accept(".") {
		f.precision = int(s.number(4))
	}
}

// percentField reads %[flags][width][.precision]verb.
func (s *scanner) percentField() field {
	f := field{arg: -1, fill: ' ', align: '>', unsigned: true}
	s.expect("%")
	for flag := s.oneOf("-+ 0,"); flag != 0; flag = s.oneOf("-+ 0,") {
		switch flag {
		case '-':
			f.align = '<'
		case '0':
			f.zeros = true
		case ',':
			f.commas = true
		default:
			f.sign = flag
		}
	}
	s.sizes(&f)
	f.verb = s.oneOf("disxXofeEg")
	if f.verb == 0 {
		s.failed = true
	}
	return f
}

// braceField reads {[index][:[[fill]align][sign][0][width][,][.precision][verb]]}.
func (s *scanner) braceField() field {
	f := field{arg: -1, precision: -1, fill: ' '}
	s.expect("{")
	if s.seesDigit() {
		f.arg = int(s.number(4))
	}
	if s.accept(":") {
		if len(s.rest) > 1 && s.rest[0] < 0x80 && s.rest[0] != '}' && strings.IndexByte("<>^", s.rest[1]) >= 0 {
			f.fill, s.rest = s.rest[0], s.rest[1:]
		}
		f.align, f.sign, f.zeros = s.oneOf("<>^"), s.oneOf("+ "), s.accept("0")
		s.sizes(&f)
		f.verb = s.oneOf("dsxXobfeEg")
	}
	s.expect("}")
	return f
}

// prepareTemplate makes a function whose placeholders start at one of the marks. A doubled mark stands for itself.
func prepareTemplate(marks string, read func(*scanner) field) func(args []*Expr) rowFunc {
	return func(args []*Expr) rowFunc {
		template, ok := args[0].constantText()
		if !ok {
			fail("the template must be constant text")
		}
		var fields []field
		var plain []byte
		for s, next := (&scanner{rest: []byte(template)}), 0; len(s.rest) > 0; {
			b := s.rest[0]
			marked := strings.IndexByte(marks, b) >= 0
			if !marked || len(s.rest) > 1 && s.rest[1] == b {
				plain, s.rest = append(plain, b), s.rest[1+bit(marked):]
				continue
			}
			f := read(s)
			if f.arg < 0 {
				f.arg, next = next, next+1
			}
			f.arg++
			if s.failed {
				sql.Check(errPlaceholder)
			}
			f.check(args)
			f.before, plain = string(plain), nil
			fields = append(fields, f)
		}
		return func(c *call) error {
			for i := 0; i < len(fields) && !c.overgrown(); i++ {
				c.out.Bytes = fields[i].appendTo(append(c.out.Bytes, fields[i].before...), c)
			}
			return c.giveBuilt(append(c.out.Bytes, plain...))
		}
	}
}

func (f *field) check(args []*Expr) {
	if f.arg >= len(args) {
		fail("there are more placeholders than values")
	}
	switch t := args[f.arg].Type; {
	case f.verb == 0 || f.verb == 's':
	case strings.IndexByte("feEg", f.verb) >= 0 && isNumber(t):
	case t == integer, t == huge && (f.verb == 'd' || f.verb == 'i'):
	default:
		fail("value %d is %s, which the placeholder's %q cannot show; use s, or cast it", f.arg, t, f.verb)
	}
}

func (f *field) appendTo(dst []byte, c *call) []byte {
	numeric := isNumber(c.args[f.arg].Type) && f.verb != 's'
	var value []byte
	if numeric {
		c.scratch = f.appendNumber(c.scratch[:0], c)
		value = c.scratch
	} else if value = c.asText(f.arg); f.precision >= 0 {
		value = substring(value, 0, int64(f.precision))
	}
	missing := max(f.width-int(characters(value)), 0)
	fill, before := f.fill, missing
	switch {
	case f.align == '<', f.align == 0 && !numeric:
		before = 0
	case f.align == '^':
		before = missing / 2
	case f.zeros && numeric:
		fill = '0'
		if !isDigit(value[0]) && !isLetter(value[0]) {
			dst, value = append(dst, value[0]), value[1:]
		}
	}
	return appendRepeated(append(appendRepeated(dst, fill, before), value...), fill, missing-before)
}

func appendRepeated(dst []byte, b byte, n int) []byte {
	for range n {
		dst = append(dst, b)
	}
	return dst
}

var bases = [...]int{'b': 2, 'o': 8, 'x': 16, 'X': 16}

// appendNumber writes to an empty dst.
func (f *field) appendNumber(dst []byte, c *call) []byte {
	verb, t := f.verb, c.args[f.arg].Type
	switch verb {
	case 0:
		if t == double && f.precision >= 0 && isFinite(c.float(f.arg)) {
			dst = appendSignificant(dst, c.float(f.arg), f.precision)
		} else {
			dst = c.appendText(dst, f.arg)
		}
	case 'f', 'e', 'E', 'g':
		precision := f.precision
		if precision < 0 {
			precision = 6
		}
		if v := c.asFloat(f.arg); isFinite(v) {
			dst = strconv.AppendFloat(dst, v, verb, precision, 64)
		} else {
			dst = appendFloat(dst, v)
		}
	case 'x', 'X', 'o', 'b':
		if f.unsigned {
			dst = strconv.AppendUint(dst, uint64(c.int(f.arg)), bases[verb])
		} else {
			dst = strconv.AppendInt(dst, c.int(f.arg), bases[verb])
		}
		if verb == 'X' {
			dst = appendMapped(dst[:0], dst, toUpper)
		}
	default:
		dst = c.appendText(dst, f.arg)
	}
	start := int(bit(dst[0] == '-'))
	if digits, _ := scalar.CutDigits(dst[start:]); f.commas {
		for at := len(digits) - 3; at > 0; at -= 3 {
			dst = slices.Insert(dst, start+at, ',')
		}
	}
	if f.sign != 0 && start == 0 {
		return slices.Insert(dst, 0, f.sign)
	}
	return dst
}

// appendSignificant writes {:.3} to an empty dst. DuckDB keeps its trailing zeros, except in a fraction such as 0.5.
func appendSignificant(dst []byte, v float64, digits int) []byte {
	dst = fmt.Appendf(dst, "%#.*g", max(digits, 1), v)
	switch {
	case bytes.HasSuffix(dst, []byte(".")):
		return append(dst, '0')
	case v != 0 && bytes.HasPrefix(bytes.TrimPrefix(dst, []byte("-")), []byte("0.")):
		return bytes.TrimRight(dst, "0")
	}
	return bytes.Replace(dst, []byte(".e"), []byte("e"), 1)
}

func (c *call) asFloat(k int) float64 {
	switch c.args[k].Type {
	case integer:
		return float64(c.int(k))
	case huge:
		return c.wide(k).Float64()
	}
	return c.float(k)
}
