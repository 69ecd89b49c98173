package expr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// maxFolded is the longest text that is computed ahead and kept as a constant.
const maxFolded = 4 << 10

// resolve applies the overload of a function that best fits the arguments.
func resolve(name string, args ...*Expr) *Expr {
	o := pick(name, args)
	e := &Expr{Type: o.result, op: o.name, kernel: o.kernel, shape: o.shape, args: make([]*Expr, len(args))}
	for k, arg := range args {
		e.args[k] = convert(arg, o.param(k))
	}
	if !o.kernel.seesNulls && slices.ContainsFunc(e.args, (*Expr).isNull) {
		return Null(e.Type).Shaped(e.shape)
	}
	if o.prepare != nil {
		e.kernel.row = o.prepare(e.args)
	}
	return fold(e)
}

func pick(name string, args []*Expr) *overload {
	overloads := functions()[name]
	if overloads == nil {
		sql.Check(unknownFunction(name))
	}
	var best *overload
	var fitting []*overload
	least := unfit
	for _, o := range overloads {
		if !o.takes(len(args)) {
			continue
		}
		total := 0
		for k, arg := range args {
			total = min(total+cost(arg, o.param(k)), unfit)
		}
		if total < unfit {
			fitting = append(fitting, o)
		}
		if total < least {
			best, least = o, total
		}
	}
	if best == nil {
		sql.Check(mismatch(name, args, overloads))
	}
	for k, arg := range args {
		differs := func(o *overload) bool { return isNumber(o.param(k)) && o.param(k) != best.param(k) }
		if arg.Type == json && isNumber(best.param(k)) && slices.ContainsFunc(fitting, differs) {
			fail("a JSON number may be whole or not; say which with ::BIGINT or ::DOUBLE")
		}
	}
	return best
}

func mismatch(name string, args []*Expr, overloads []*overload) error {
	given := &overload{params: Types(args[:min(len(args), 8)])}
	if name == "+" && slices.Contains(given.params, text) {
		return fmt.Errorf("there is no %s; join text with ||, or cast it to a number as in x::DOUBLE", given.signature(name))
	}
	var choices []string
	for _, o := range overloads {
		if !slices.Contains(o.params, huge) && (!isOperator(name) || o.takes(len(args))) {
			choices = append(choices, o.signature(name))
		}
	}
	return fmt.Errorf("there is no %s; write or cast it as %s", given.signature(name), strings.Join(choices, " or "))
}

const unfit = 1 << 30

// cost ranks the conversions that need no CAST.
func cost(e *Expr, to batch.Type) int {
	switch from := e.Type; {
	case from == to, to == anyType, e.isUntyped():
		return 0
	case from == integer && to == huge:
		return 1
	case isNumber(from) && to == double, from == json && to == text, from == text && to == json:
		return 2
	case from == huge && to == integer, from == json && (isNumber(to) || to == boolean || to == timestamp):
		return 5
	case e.loose:
		if !casts(e, to) {
			return 100 // chosen only to report the bad literal
		}
		return 3
	}
	return unfit
}

func isNumber(t batch.Type) bool { return t == integer || t == huge || t == double }

// convert is a cast that the user did not write. Unlike CAST, it gives a JSON string's text without the quotes.
func convert(e *Expr, to batch.Type) *Expr {
	switch {
	case to == anyType:
		return e
	case e.Type == json && to == text:
		return resolve("->>", e, constText("$"))
	}
	return Cast(e, to)
}

func convertAll(list []*Expr, to batch.Type) []*Expr {
	return xslices.Map(list, func(e *Expr) *Expr { return convert(e, to) })
}

// Types returns the type of each expression.
func Types(list []*Expr) []batch.Type {
	return xslices.Map(list, func(e *Expr) batch.Type { return e.Type })
}

// Common returns the type that can hold the values of all the expressions, if there is one.
func Common(list ...*Expr) (batch.Type, bool) {
	common := anyType
	for _, e := range list {
		switch t := e.Type; {
		case e.loose, t == common:
		case common == anyType:
			common = t
		case width(t) > 0 && width(common) > 0:
			if width(t) > width(common) {
				common = t
			}
		case t.IsBytes() && common.IsBytes():
			common = text
		default:
			return 0, false
		}
	}
	switch {
	case common != anyType:
		return common, true
	case slices.ContainsFunc(list, func(e *Expr) bool { return e.Type == text }):
		return text, true
	}
	return integer, true
}

// width orders the types that widen into each other, and is 0 for the rest.
func width(t batch.Type) int { return 1 + slices.Index(of(boolean, integer, huge, double), t) }

// unify converts the expressions to their common type, and returns the shape that they then share.
func unify(what string, list []*Expr) ([]*Expr, Shape) {
	t, ok := Common(list...)
	if t == json && slices.ContainsFunc(list, isPlainText) {
		t = text
	}
	if !ok {
		var types []string
		for _, e := range list {
			if name := e.Type.String(); !e.loose && !slices.Contains(types, name) {
				types = append(types, name)
			}
		}
		fail("%s cannot mix %s; cast them to one type, as in x::%s", what, strings.Join(types, " and "), types[0])
	}
	converted := convertAll(list, t)
	if t == text {
		return converted, Shape{}
	}
	return converted, SharedShape(list...)
}

// isPlainText reports whether e is a text literal that is not meant as JSON.
func isPlainText(e *Expr) bool {
	value, ok := e.constantText()
	return ok && e.loose && !jsonscan.Valid([]byte(value))
}

// fold seals a new node, and computes it now if it reads no column.
func fold(e *Expr) *Expr {
	e.seal()
	unguarded := e.args
	switch e.op {
	case caseOp, coalesceOp:
		unguarded = e.args[:1]
	case tryOp:
		unguarded = nil
	}
	for _, arg := range unguarded {
		e.fault = cmp.Or(e.fault, arg.fault)
	}
	if len(e.columns) > 0 || e.size > maxSize {
		return e
	}
	var f Failures
	value := e.Eval(&batch.Batch{Len: 1}, &f)
	switch {
	case f.Count() > 0 && e.fault == nil:
		e.fault = errors.New(f.First()[0].Reason)
	case f.Count() == 0 && value.Size() > maxFolded:
		e.fault = nil
	case f.Count() == 0:
		return Const(value).Shaped(e.shape)
	}
	return e
}
