package aggregate

import (
	"cmp"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// The sign of the comparison by which a new value replaces the best so far.
const (
	least    = -1
	greatest = 1
)

// cells holds one value for each group, which can be replaced.
type cells struct {
	fixed batch.Column
	texts [][]byte
	bytes int
}

func (c *cells) grow(groups int) {
	switch {
	case c.fixed.Type.IsBytes():
		c.texts = keys.Extend(c.texts, groups)
	case c.fixed.Type == batch.Double:
		c.fixed.Floats = keys.Extend(c.fixed.Floats, groups)
	case c.fixed.Type == batch.HugeInt:
		c.fixed.Wides = keys.Extend(c.fixed.Wides, groups)
	default:
		c.fixed.Ints = keys.Extend(c.fixed.Ints, groups)
	}
}

func (c *cells) size() int { return c.fixed.Size() + 24*len(c.texts) + c.bytes }

// compare compares a row with a group's value.
func (c *cells) compare(from *batch.Column, row int, group int32) int {
	switch {
	case len(from.Ints) > 0:
		return cmp.Compare(from.Ints[row], c.fixed.Ints[group])
	case len(from.Ends) > 0:
		return keys.CompareBytes(c.fixed.Type, from.At(row), c.texts[group])
	}
	return keys.Compare(from, row, &c.fixed, int(group))
}

// beats reports whether a row is to replace a group's value, which it does if it compares with the given sign.
func (c *cells) beats(from *batch.Column, row int, group int32, sign int) bool {
	if len(from.Ints) > 0 {
		return cmp.Compare(from.Ints[row], c.fixed.Ints[group]) == sign
	}
	if len(from.Ends) == 0 {
		return keys.Compare(from, row, &c.fixed, int(group)) == sign
	}
	found := keys.CompareBytes(from.Type, from.At(row), c.texts[group])
	return found == sign || found == 0 && from.Type == batch.JSON && keys.Preferred(from.At(row), c.texts[group])
}

func (c *cells) set(group int32, from *batch.Column, row int) {
	switch {
	case len(from.Ints) > 0:
		c.fixed.Ints[group] = from.Ints[row]
	case len(from.Floats) > 0:
		c.fixed.Floats[group] = from.Floats[row] + 0 // -0 becomes 0, so that the order of rows does not show
	case len(from.Wides) > 0:
		c.fixed.Wides[group] = from.Wides[row]
	default:
		c.bytes -= cap(c.texts[group])
		c.texts[group] = append(c.texts[group][:0], from.At(row)...)
		c.bytes += cap(c.texts[group])
	}
}

func (c *cells) column(groups []int32, seen []bool) batch.Column {
	out := c.fixed.Take(groups)
	if out.Type.IsBytes() {
		for _, group := range groups {
			out.AppendBytes(c.texts[group])
		}
	}
	out.Nulls = absent(seen, groups)
	return out
}

// extreme is min or max.
type extreme struct {
	best cells
	seen []bool
	sign int
}

func bindExtreme(sign int) func([]batch.Type, float64) (Function, error) {
	return func(args []batch.Type, _ float64) (Function, error) {
		return Function{Args: args, Result: args[0], Biased: true, New: func() State {
			return &extreme{best: cells{fixed: batch.Column{Type: args[0]}}, sign: sign}
		}}, nil
	}
}

// bindAnyValue picks the least value, so that the answer does not depend on which row came first.
func bindAnyValue(args []batch.Type, _ float64) (Function, error) {
	f, err := bindExtreme(least)(args, 0)
	f.Biased = false
	return f, err
}

func bindLogic(sign int) func([]batch.Type, float64) (Function, error) {
	return func([]batch.Type, float64) (Function, error) {
		return bindExtreme(sign)([]batch.Type{batch.Boolean}, 0)
	}
}

func (s *extreme) Size() int { return s.best.size() + len(s.seen) }

func (s *extreme) Grow(groups int) {
	s.best.grow(groups)
	s.seen = keys.Extend(s.seen, groups)
}

func (s *extreme) Add(groups []int32, args []batch.Column, _ []int64) {
	c := &args[0]
	for row, group := range groups {
		if !c.IsNull(row) && (!s.seen[group] || s.best.beats(c, row, group, s.sign)) {
			s.best.set(group, c, row)
			s.seen[group] = true
		}
	}
}

func (s *extreme) Merge(groups []int32, partial []batch.Column) error {
	s.Add(groups, partial, nil)
	return nil
}

func (s *extreme) Partial(groups []int32) []batch.Column { return []batch.Column{s.Final(groups)} }
func (s *extreme) Final(groups []int32) batch.Column     { return s.best.column(groups, s.seen) }

// argument is arg_min or arg_max. Of rows that tie, the one with the least argument wins.
type argument struct {
	value, by cells
	seen      []bool
	sign      int
}

func bindArgument(sign int) func([]batch.Type, float64) (Function, error) {
	return func(args []batch.Type, _ float64) (Function, error) {
		return Function{Args: args, Result: args[0], Biased: true, New: func() State {
			s := &argument{sign: sign}
			s.value.fixed.Type, s.by.fixed.Type = args[0], args[1]
			return s
		}}, nil
	}
}

func (s *argument) Size() int { return s.value.size() + s.by.size() + len(s.seen) }

func (s *argument) Grow(groups int) {
	s.value.grow(groups)
	s.by.grow(groups)
	s.seen = keys.Extend(s.seen, groups)
}

func (s *argument) Add(groups []int32, args []batch.Column, _ []int64) {
	value, by := &args[0], &args[1]
	for row, group := range groups {
		if value.IsNull(row) || by.IsNull(row) {
			continue
		}
		if s.seen[group] {
			sign := s.by.compare(by, row, group)
			if sign == -s.sign || sign == 0 && !s.value.beats(value, row, group, least) {
				continue
			}
		}
		s.value.set(group, value, row)
		s.by.set(group, by, row)
		s.seen[group] = true
	}
}

func (s *argument) Merge(groups []int32, partial []batch.Column) error {
	s.Add(groups, partial, nil)
	return nil
}

func (s *argument) Partial(groups []int32) []batch.Column {
	return []batch.Column{s.Final(groups), s.by.column(groups, s.seen)}
}

func (s *argument) Final(groups []int32) batch.Column { return s.value.column(groups, s.seen) }
