package expr

import (
	"cmp"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// in looks a value up in a set if the list is constant, and otherwise compares it with each entry in turn.
func in(value *Expr, list []*Expr) *Expr {
	if value.Type == json || !xslices.All(list, (*Expr).isConstant) {
		return logical(orOp, xslices.Map(list, func(e *Expr) *Expr { return comparison("=", value, e) })...)
	}
	values := alike(true, append([]*Expr{value}, list...))
	members := set{numbers: map[int64]bool{}, texts: map[string]bool{}}
	written := make([]string, len(list))
	for i, e := range values[1:] {
		if !e.isConstant() {
			sql.Check(cmp.Or[error](e.fault, errTooLong))
		}
		members.add(&e.value)
		written[i] = e.detail
	}
	k := kernel{row: members.lookUp, bulk: members.lookUpAll, total: true}
	return fold(&Expr{Type: boolean, op: "IN", args: values[:1], detail: strings.Join(written, ", "), kernel: k})
}

type set struct {
	numbers map[int64]bool
	texts   map[string]bool
	hasNull bool
}

func (s *set) add(c *batch.Column) {
	switch {
	case c.IsNull(0):
		s.hasNull = true
	case c.Type.IsInt():
		s.numbers[c.Ints[0]] = true
	case c.Type == double:
		s.numbers[int64(keys.FloatBits(c.Floats[0]))] = true
	default:
		s.texts[string(appendText(nil, c, 0))] = true
	}
}

// lookUpAll handles a short list of integers, for which trying each is faster than hashing.
func (s *set) lookUpAll(c *call, n int) bool {
	const short = 16
	from, out := &c.args[0], c.out.Ints[:n]
	if !from.Type.IsInt() || from.mask == 0 || s.hasNull || len(s.numbers) > short {
		return false
	}
	for member := range s.numbers {
		for i, x := range from.Ints[:n] {
			out[i] |= bit(x == member)
		}
	}
	c.out.Ints = out
	return true
}

func (s *set) lookUp(c *call) error {
	var found bool
	switch t := c.args[0].Type; {
	case t.IsInt():
		found = s.numbers[c.int(0)]
	case t == double:
		found = s.numbers[int64(keys.FloatBits(c.float(0)))]
	default:
		found = s.texts[string(c.asText(0))]
	}
	if !found && s.hasNull {
		return c.giveNull()
	}
	return c.giveBool(found)
}
