package expr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
)

// specialForms are the functions that Call builds itself, because their types depend on their arguments'.
const specialForms = "coalesce ifnull if nullif greatest least typeof date_part datepart list_extract list_value list_concat list_cat " +
	"array_concat array_cat try"

// Call applies a scalar function, or an operator as the syntax tree spells it.
func Call(name string, args ...*Expr) (*Expr, error) {
	if least, most, special := arity(name); special && (len(args) < least || len(args) > most) {
		return nil, wrongCount(name, least, most, len(args))
	}
	switch name {
	case andOp, orOp:
		return logical(name, args)
	case "NOT", "IS TRUE", "IS FALSE":
		truth, err := condition(args[0])
		if err != nil {
			return nil, err
		}
		return resolve(name, truth)
	case "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM":
		return comparison(name, args[0], args[1])
	case "BETWEEN":
		return between(args[0], args[1], args[2])
	case "IN":
		return in(args[0], args[1:])
	case "+":
		if len(args) == 2 && args[0].Type == interval && args[1].Type == timestamp {
			return resolve(name, args[1], args[0])
		}
	case "||", "concat", "concat_ws", "printf", "format":
		return joinAsText(name, args)
	case coalesceOp, "ifnull":
		return coalesce(args)
	case "if":
		return choice(args)
	case "nullif":
		same, err := comparison("=", args[0], args[1])
		if err != nil {
			return nil, err
		}
		return choice([]*Expr{same, constNull(args[0].Type).Shaped(args[0].shape), args[0]})
	case "greatest", "least":
		return extreme(name, args)
	case "typeof":
		return constText(duckTypeName(args[0].Type)), nil
	case "date_part", "datepart":
		return datePart(args[0], args[1])
	case "[]", "list_extract":
		return subscript(name, args[0], args[1])
	case "[:]":
		return slice(args)
	case "LIST", "list_value":
		return list(args)
	case "list_concat", "list_cat", "array_concat", "array_cat":
		return concatLists("concat", args)
	case tryOp:
		return try(args[0]), nil
	}
	return resolve(name, args...)
}

func arity(name string) (least, most int, special bool) {
	switch name {
	case "typeof", tryOp, "NOT", "IS TRUE", "IS FALSE":
		return 1, 1, true
	case "||", "ifnull", "nullif", "date_part", "datepart", "list_extract":
		return 2, 2, true
	case "if":
		return 3, 3, true
	case coalesceOp, "greatest", "least", "list_concat", "list_cat", "array_concat", "array_cat", andOp, orOp:
		return 1, maxSize, true
	}
	return 0, 0, false
}

func wrongCount(name string, least, most, given int) error {
	if least == most {
		return fmt.Errorf("%s takes %d arguments, not %d", name, least, given)
	}
	return fmt.Errorf("%s takes from %d to %d arguments, not %d", name, least, most, given)
}

func duckTypeName(t batch.Type) string {
	if t == text {
		return "VARCHAR"
	}
	return t.String()
}

// condition converts a value that is used as true or false.
func condition(e *Expr) (*Expr, error) {
	if e.Type == timestamp || e.Type == interval {
		return nil, fmt.Errorf("a condition is needed here, but this is %s; compare it with something", e.Type)
	}
	return Cast(e, boolean)
}

func logical(op string, args []*Expr) (*Expr, error) {
	args, err := mapAll(args, condition)
	if err != nil {
		return nil, err
	}
	if len(args) == 1 {
		return args[0], nil
	}
	return fold(&Expr{Type: boolean, op: op, args: args}), nil
}

// joinAsText applies a function that writes values of any type into text.
func joinAsText(name string, args []*Expr) (*Expr, error) {
	args, err := mapAll(args, func(e *Expr) (*Expr, error) {
		if e.Type == json {
			return convert(e, text)
		}
		return e, nil
	})
	if err != nil {
		return nil, err
	}
	return resolve(name, args...)
}

func try(e *Expr) *Expr {
	if !e.canFail {
		return e
	}
	return fold(&Expr{Type: e.Type, op: tryOp, args: []*Expr{e}, shape: e.shape})
}

func between(value, low, high *Expr) (*Expr, error) {
	above, lowErr := comparison(">=", value, low)
	below, highErr := comparison("<=", value, high)
	if err := firstError(lowErr, highErr); err != nil {
		return nil, err
	}
	return logical(andOp, []*Expr{above, below})
}

func firstError(a, b error) error {
	if a != nil {
		return a
	}
	return b
}

func coalesce(args []*Expr) (*Expr, error) {
	args, shape, err := unify("coalesce", castFields(args))
	if err != nil {
		return nil, err
	}
	return fold(&Expr{Type: args[0].Type, op: coalesceOp, args: args, shape: shape}), nil
}

// castFields gives JSON values the type of their companions, as in coalesce(j.ratio, 0.5). Beside a whole number they stay
// JSON, so that a fraction is not rounded.
func castFields(args []*Expr) []*Expr {
	isJSON := func(e *Expr) bool { return e.Type == json }
	t, ok := Common(slices.DeleteFunc(slices.Clone(args), isJSON)...)
	if !ok || t == text || !slices.ContainsFunc(args, isJSON) {
		return args
	}
	if t == integer || t == huge {
		t = json
	}
	cast, err := mapAll(args, func(e *Expr) (*Expr, error) { return Cast(e, t) })
	if err != nil {
		return args
	}
	return cast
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
func choice(args []*Expr) (*Expr, error) {
	results, shape, err := unify("CASE", castFields(resultsOf(args)))
	if err != nil {
		return nil, err
	}
	e := &Expr{Type: results[0].Type, op: caseOp, shape: shape, args: make([]*Expr, len(args))}
	for k, arg := range args {
		if isResult(args, k) {
			e.args[k] = results[k/2]
		} else if e.args[k], err = condition(arg); err != nil {
			return nil, err
		}
	}
	return fold(e), nil
}

// extreme builds greatest or least, which skip NULLs.
func extreme(name string, args []*Expr) (*Expr, error) {
	isJSON := func(e *Expr) bool { return e.Type == json }
	if slices.ContainsFunc(args, isJSON) && slices.ContainsFunc(args, func(e *Expr) bool { return !isJSON(e) && !e.isUntyped() }) {
		return nil, errors.New(name + " cannot mix JSON with other types; cast it, as in x::DOUBLE")
	}
	args, shape, err := unify(name, args)
	if err != nil {
		return nil, err
	}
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
	return fold(&Expr{Type: args[0].Type, op: name, args: args, shape: shape, kernel: kernel{row: row, seesNulls: true, total: true}}), nil
}
