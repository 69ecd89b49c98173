package expr

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// Eval returns the value for each row of b, and marks in f the rows that fail; their values mean nothing. The result is
// new memory, except that a bare column is returned as it is.
func (e *Expr) Eval(b *batch.Batch, f *Failures) batch.Column {
	fr := frame{batch: b, failures: f}
	v := fr.eval(e, selection{n: b.Len})
	return v.flat(b.Len)
}

// Filter returns those of the rows for which a condition is true and that are not marked in f. Nil rows stand for all of
// them. The result is new memory, and never nil.
func (e *Expr) Filter(b *batch.Batch, rows []int32, f *Failures) []int32 {
	fr := frame{batch: b, failures: f}
	s := selection{n: b.Len}
	if rows != nil {
		s = selection{n: len(rows), rows: rows}
	}
	for _, condition := range e.Conjuncts() {
		s.rows = f.remove(fr.keep(condition, s))
		s.n = len(s.rows)
	}
	return s.rows
}

// keep returns the rows for which a condition is true. Its loops store every row and then step past only those that pass,
// because a branch on the data would often be mispredicted.
func (fr *frame) keep(condition *Expr, s selection) []int32 {
	kept, n := make([]int32, s.n), int64(0)
	if gives, column, constant := fr.integerTest(condition); column != nil {
		for i := range kept {
			row := s.row(i)
			x := column.Ints[row]
			kept[n] = int32(row)
			n += gives[bit(x >= constant)+bit(x > constant)] &^ bit(column.IsNull(row))
		}
		return kept[:n]
	}
	v := fr.eval(condition, s)
	for i := range kept {
		kept[n] = int32(s.row(i))
		n += bit(v.Ints[i&v.mask] != 0)
	}
	return kept[:n]
}

// integerTest recognises the commonest filter: an integer or timestamp column compared with a constant.
func (fr *frame) integerTest(e *Expr) (gives outcomes, column *batch.Column, constant int64) {
	gives = outcomesOf(e.op)
	if gives == (outcomes{}) || e.args[0].op != columnOp || !e.args[0].Type.IsInt() || !e.args[1].isConstant() || e.args[1].isNull() {
		return gives, nil, 0
	}
	return gives, &fr.batch.Columns[e.args[0].index], e.args[1].value.Ints[0]
}

// frame is one evaluation on one batch.
type frame struct {
	batch    *batch.Batch
	failures *Failures
	padding  int64
}

// selection is n rows of the batch: the given ones, or with none given, all.
type selection struct {
	n    int
	rows []int32
}

func (s selection) row(i int) int {
	if s.rows == nil {
		return i
	}
	return int(s.rows[i])
}

// narrow keeps the rows at the given ascending places.
func (s selection) narrow(places []int32) selection {
	if len(places) == s.n {
		return s
	}
	rows := make([]int32, len(places))
	for i, place := range places {
		rows[i] = int32(s.row(int(place)))
	}
	return selection{n: len(rows), rows: rows}
}

// vector has a value for each row of a selection.
type vector struct {
	batch.Column
	// mask is 0 for a constant, which is stored once, and otherwise all ones. So value i is at i&mask, with no branch.
	mask int
	// rows is set for text that is read where it lies in the input, to save copying it.
	rows []int32
}

func dense(c batch.Column) vector { return vector{Column: c, mask: -1} }

func (v *vector) place(i int) int {
	if v.rows != nil {
		return int(v.rows[i])
	}
	return i & v.mask
}

func (v *vector) null(i int) bool { return len(v.Nulls) > 0 && v.Nulls[v.place(i)] }

func (v *vector) flat(n int) batch.Column {
	switch {
	case v.mask == 0:
		return v.Take(make([]int32, n))
	case v.rows != nil:
		return v.Take(v.rows)
	}
	return v.Column
}

// newColumn returns an empty column with room for n rows.
func newColumn(t batch.Type, n int) batch.Column {
	c := batch.Column{Type: t}
	switch {
	case t.IsBytes():
		c.Ends = make([]uint32, 0, n)
		c.Bytes = make([]byte, 0, 8*n)
	case t == double:
		c.Floats = make([]float64, 0, n)
	case t == huge:
		c.Wides = make([]batch.Int128, 0, n)
	default:
		c.Ints = make([]int64, 0, n)
	}
	return c
}

func (fr *frame) eval(e *Expr, s selection) vector {
	if s.n == 0 {
		return dense(batch.Column{Type: e.Type})
	}
	switch e.op {
	case constantOp:
		return vector{Column: e.value}
	case columnOp:
		c := &fr.batch.Columns[e.index]
		if s.rows == nil || c.Type.IsBytes() {
			return vector{Column: *c, mask: -1, rows: s.rows}
		}
		return dense(c.Take(s.rows))
	case andOp:
		return fr.logic(e, s, 0)
	case orOp:
		return fr.logic(e, s, 1)
	case caseOp, coalesceOp:
		return fr.choose(e, s)
	case tryOp:
		return fr.try(e, s)
	}
	return fr.apply(e, s)
}

// try gives NULL for the rows on which its operand fails.
func (fr *frame) try(e *Expr, s selection) vector {
	inner := frame{batch: fr.batch, failures: new(Failures), padding: fr.padding}
	v := inner.eval(e.args[0], s)
	fr.padding = inner.padding
	if inner.failures.Count() == 0 {
		return v
	}
	out := newColumn(e.Type, s.n)
	for i := range s.n {
		if !inner.failures.Failed(s.row(i)) {
			out.AppendRow(&v.Column, v.place(i))
			continue
		}
		// This limit goes by the batch, and a NULL must go by the row alone.
		out.AppendNull()
		if fr.padding > maxPadding {
			fr.failures.mark(s.row(i), errTooMuch.Error)
		}
	}
	return dense(out)
}

// logic evaluates AND, which a 0 decides, or OR, which a 1 decides. Each operand sees only the rows still undecided.
func (fr *frame) logic(e *Expr, s selection, decisive int64) vector {
	out := batch.Column{Type: boolean, Ints: make([]int64, s.n)}
	open := keys.Sequence[int32](s.n)
	for _, arg := range e.args {
		v := fr.eval(arg, s.narrow(open))
		if len(v.Nulls) > 0 && out.Nulls == nil {
			out.Nulls = make([]bool, s.n)
		}
		still := open[:0]
		for i, place := range open {
			null := v.null(i)
			if null || v.Ints[i&v.mask] != decisive {
				still = append(still, place)
				if null {
					out.Nulls[place] = true
				}
				continue
			}
			out.Ints[place] = decisive
			if out.Nulls != nil {
				out.Nulls[place] = false
			}
		}
		open = still
	}
	for _, place := range open {
		if !out.IsNull(int(place)) {
			out.Ints[place] = 1 - decisive
		}
	}
	return dense(out)
}

// choose evaluates CASE and coalesce. Each operand sees only the rows that reach it.
func (fr *frame) choose(e *Expr, s selection) vector {
	type origin struct{ result, place int32 }
	origins := make([]origin, s.n)
	var results []vector
	taken := make([]int32, 0, s.n)
	for open, args := keys.Sequence[int32](s.n), e.args; len(open) > 0; args = args[1:] {
		v := fr.eval(args[0], s.narrow(open))
		tests := e.op == caseOp && len(args) > 1
		still := open[:0]
		taken = taken[:0]
		for i, place := range open {
			switch {
			case tests && v.Ints[i&v.mask] != 0:
				origins[place] = origin{int32(len(results)), int32(len(taken))}
				taken = append(taken, place)
			case tests, len(args) > 1 && v.null(i):
				still = append(still, place)
			default:
				origins[place] = origin{int32(len(results)), int32(i)}
			}
		}
		if tests {
			args = args[1:]
			v = fr.eval(args[0], s.narrow(taken))
		}
		open, results = still, append(results, v)
	}
	out := newColumn(e.Type, s.n)
	for _, o := range origins {
		v := &results[o.result]
		out.AppendRow(&v.Column, v.place(int(o.place)))
	}
	return dense(out)
}
