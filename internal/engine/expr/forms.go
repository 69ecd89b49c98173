package expr

import (
	"math"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// specialForms are the functions that Call builds itself, because their types depend on their arguments'. Each has the
// least and the most arguments that it takes.
var specialForms = map[string][2]int{
	"typeof": {1, 1}, tryOp: {1, 1}, "if": {3, 3}, "list_value": {0, math.MaxInt},
	"ifnull": {2, 2}, "nullif": {2, 2}, "date_part": {2, 2}, "datepart": {2, 2}, "list_extract": {2, 2},
	coalesceOp: {1, maxSize}, "greatest": {1, maxSize}, "least": {1, maxSize},
	"list_concat": {1, maxSize}, "list_cat": {1, maxSize}, "array_concat": {1, maxSize}, "array_cat": {1, maxSize},
}

// Call applies a scalar function, or an operator as the syntax tree spells it.
func Call(name string, args ...*Expr) *Expr {
	switch arity, special := specialForms[name]; {
	case !special, arity[0] <= len(args) && len(args) <= arity[1]:
	case arity[0] == arity[1]:
		fail("%s takes %d arguments, not %d", name, arity[0], len(args))
	default:
		fail("%s takes from %d to %d arguments, not %d", name, arity[0], arity[1], len(args))
	}
	switch name {
	case andOp, orOp:
		return logical(name, args...)
	case "NOT", "IS TRUE", "IS FALSE":
		return resolve(name, condition(args[0]))
	case "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM":
		return comparison(name, args[0], args[1])
	case "BETWEEN":
		return logical(andOp, comparison(">=", args[0], args[1]), comparison("<=", args[0], args[2]))
	case "IN":
		return in(args[0], args[1:])
	case "+":
		if len(args) == 2 && args[0].Type == interval && args[1].Type == timestamp {
			return resolve(name, args[1], args[0])
		}
	case "||", "concat", "concat_ws", "printf", "format":
		args = xslices.Map(args, jsonAsText)
	case coalesceOp, "ifnull":
		args, shape := unify("coalesce", castFields(args))
		return fold(&Expr{Type: args[0].Type, op: coalesceOp, args: args, shape: shape})
	case "if":
		return choice(args)
	case "nullif":
		return choice([]*Expr{comparison("=", args[0], args[1]), Null(args[0].Type).Shaped(args[0].shape), args[0]})
	case "greatest", "least":
		return extreme(name, args)
	case "typeof":
		return constText(duckTypeName(args[0].Type))
	case "date_part", "datepart":
		return datePart(args[0], args[1])
	case "[]", "list_extract":
		return subscript(name, args[0], args[1])
	case "[:]":
		return slice(args[0], args[1], args[2])
	case "LIST", "list_value":
		return list(args)
	case "list_concat", "list_cat", "array_concat", "array_cat":
		return concatLists("list_concat", args)
	case tryOp:
		return try(args[0])
	}
	return resolve(name, args...)
}

func duckTypeName(t batch.Type) string {
	if t == text {
		return "VARCHAR"
	}
	return t.String()
}

// condition converts a value that is used as true or false.
func condition(e *Expr) *Expr {
	if e.Type == timestamp || e.Type == interval {
		fail("a condition is needed here, but this is %s; compare it with something", e.Type)
	}
	return Cast(e, boolean)
}

func logical(op string, args ...*Expr) *Expr {
	args = xslices.Map(args, condition)
	if len(args) == 1 {
		return args[0]
	}
	return fold(&Expr{Type: boolean, op: op, args: args})
}

// jsonAsText prepares a value for a function that writes those of any type into text.
func jsonAsText(e *Expr) *Expr {
	if e.Type == json {
		return convert(e, text)
	}
	return e
}

func try(e *Expr) *Expr {
	if !e.canFail {
		return e
	}
	return fold(&Expr{Type: e.Type, op: tryOp, args: []*Expr{e}, shape: e.shape})
}

// castFields gives JSON values the type of their companions, as in coalesce(j.ratio, 0.5). Beside a whole number they stay
// JSON, so that a fraction is not rounded.
func castFields(args []*Expr) []*Expr {
	t, ok := Common(xslices.Without(args, (*Expr).isJSON)...)
	if t == integer || t == huge {
		t = json
	}
	if !ok || t == text || !slices.ContainsFunc(args, (*Expr).isJSON) || !xslices.All(args, func(e *Expr) bool { return casts(e, t) }) {
		return args
	}
	return xslices.Map(args, func(e *Expr) *Expr { return Cast(e, t) })
}

func isResult(args []*Expr, k int) bool { return k%2 == 1 || k == len(args)-1 }

func resultsOf(args []*Expr) (results []*Expr) {
	for k, arg := range args {
		if isResult(args, k) {
			results = append(results, arg)
		}
	}
	return results
}

// choice builds a CASE from condition, result, ..., else.
func choice(args []*Expr) *Expr {
	results, shape := unify("CASE", castFields(resultsOf(args)))
	e := &Expr{Type: results[0].Type, op: caseOp, shape: shape, args: make([]*Expr, len(args))}
	for k, arg := range args {
		if isResult(args, k) {
			e.args[k] = results[k/2]
		} else {
			e.args[k] = condition(arg)
		}
	}
	return fold(e)
}

// extreme builds greatest or least, which skip NULLs.
func extreme(name string, args []*Expr) *Expr {
	if slices.ContainsFunc(args, (*Expr).isJSON) && !xslices.All(args, func(e *Expr) bool { return e.isJSON() || e.isUntyped() }) {
		fail("%s cannot mix JSON with other types; cast it, as in x::DOUBLE", name)
	}
	args, shape := unify(name, args)
	better := 1
	if name == "least" {
		better = -1
	}
	row := func(c *call) error {
		best := 0
		for k := 1; k < len(c.args); k++ {
			if !c.null(k) && (c.null(best) || c.compare(k, best) == better) {
				best = k
			}
		}
		return c.giveArg(best)
	}
	return fold(&Expr{Type: args[0].Type, op: name, args: args, shape: shape, kernel: kernel{row: row, seesNulls: true, total: true}})
}
