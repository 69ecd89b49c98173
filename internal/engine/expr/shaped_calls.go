package expr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

// callShaped is Call with the rules for lists and dates.
func callShaped(name string, args []*Expr) (*Expr, error) {
	var err error
	switch name {
	case "<", "<=", ">", ">=", "BETWEEN":
		if slices.ContainsFunc(args, isField) && slices.ContainsFunc(args, isNumeral) {
			return orderByKind(name, args)
		}
		fallthrough
	case "greatest", "least":
		err = Ordered(args...)
		if err == nil {
			args, err = alikeShapes(args)
		}
		if outline := sharedOutline(args); err == nil && outline != "" {
			return orderByOutline(name, args, outline)
		}
	case "=", "<>", "IS DISTINCT FROM", "nullif":
		args, err = alikeShapes(args)
	case "IN":
		return inShaped(args)
	case coalesceOp, "ifnull", "LIST", "list_value":
		args, err = alternatives(args)
	case "if":
		if len(args) == 3 {
			return choiceShaped(args)
		}
	case "||", "concat":
		if joinsLists(args) {
			return concatLists(name, args)
		}
		if len(args) > 1 && !slices.ContainsFunc(args, func(e *Expr) bool { return e.Type != json }) {
			args, err = mapAll(args, unlessArray)
		} else {
			args, err = mapAll(args, asText)
		}
	case "concat_ws", "printf", "format":
		args, err = mapAll(args, asText)
	case "to_json", "json_quote", "json_array", "json_object":
		args, _ = mapAll(args, func(e *Expr) (*Expr, error) { return Written(e), nil })
	case "+", "-":
		if e, err := addDays(name, args); e != nil || err != nil {
			return e, err
		}
	case "repeat":
		if len(args) > 0 && (args[0].isList() || args[0].shape.Input) {
			return nil, errors.New("repeat takes text; join lists with list_concat(a, b), or make text of JSON with value->>'$'")
		}
	case "strptime", "try_strptime":
		if len(args) == 2 && args[1].isList() {
			return byFirstFormat(name, args[0], args[1])
		}
	case "time_bucket":
		return bucketOfDate(args)
	}
	switch {
	case err != nil:
		return nil, err
	case len(args) == 2 && args[1].isList() && takesPath(name):
		return atPaths(name, args[0], args[1])
	}
	return Call(name, args...)
}

// Ordered refuses values that cannot be put in order.
func Ordered(values ...*Expr) error {
	if slices.ContainsFunc(values, func(e *Expr) bool { return e.shape.Item == interval }) {
		return errors.New("lists of intervals have no order; make lists of their seconds, as in [epoch(a), epoch(b)]")
	}
	return nil
}

// Mixable refuses alternatives that are lists of dates and lists of timestamps, which hold one instant as different text.
func Mixable(values ...*Expr) error {
	holds := func(date bool) bool {
		return slices.ContainsFunc(values, func(e *Expr) bool { return e.shape.Item == timestamp && e.shape.Date == date })
	}
	if holds(true) && holds(false) {
		return errors.New("lists of dates and lists of timestamps do not mix; cast each date, as in [day::TIMESTAMP]")
	}
	return nil
}

// alikeShapes prepares values for being compared.
func alikeShapes(values []*Expr) ([]*Expr, error) {
	at := slices.IndexFunc(values, (*Expr).isList)
	if at < 0 {
		return literalsAsDates(values)
	}
	list := values[at].shape
	for _, e := range values {
		if _, ok := list.merge(e.shape); !ok {
			return nil, firstError(Mixable(values...),
				fmt.Errorf("cannot compare %s with %s; cast their elements to one type", list.listName(), e.shape.listName()))
		}
		if e.Type != json && !e.isUntyped() && !looksLikeJSON(e) {
			return nil, fmt.Errorf("cannot compare a list with %s; write a list as ['a', 'b'], or search one with list_contains(list, value)", e.Type)
		}
	}
	return widenLists(values), nil
}

// alternatives prepares values for standing in for each other.
func alternatives(values []*Expr) ([]*Expr, error) {
	if err := Mixable(values...); err != nil {
		return nil, err
	}
	return literalsAsDates(widenLists(values))
}

// isField reports whether e is JSON that is neither a list nor a whole column.
func isField(e *Expr) bool { return e.Type == json && !e.isList() && !e.shape.Input }

// isNumeral reports whether e is a text literal that spells a number.
func isNumeral(e *Expr) bool {
	value, ok := e.constantText()
	return ok && e.loose && jsonscan.Valid([]byte(value)) && isJSONNumber([]byte(value))
}

// orderByKind compares a field with a literal such as '9' as numbers where the field is one, and elsewhere as text.
func orderByKind(name string, args []*Expr) (*Expr, error) {
	numbers, err := mapAll(args, func(e *Expr) (*Expr, error) {
		if isNumeral(e) {
			return Cast(e, json)
		}
		return e, nil
	})
	if err != nil {
		return nil, err
	}
	asNumbers, numbersErr := Call(name, numbers...)
	asTexts, textsErr := Call(name, args...)
	kind, err := resolve("json_type", args[slices.IndexFunc(args, isField)])
	isString, err := thenCall("=", kind, firstError(err, firstError(numbersErr, textsErr)), constText("VARCHAR"))
	return thenCall("if", isString, err, asTexts, asNumbers)
}

// choiceShaped is choice with the rules for lists and dates.
func choiceShaped(args []*Expr) (*Expr, error) {
	results, err := alternatives(resultsOf(args))
	if err != nil {
		return nil, err
	}
	args = slices.Clone(args)
	for k := range args {
		if isResult(args, k) {
			args[k] = results[k/2]
		}
	}
	return choice(args)
}

// inShaped builds IN. A single value is looked for inside an entry that is a list, as in 'urgent' IN (tags).
func inShaped(args []*Expr) (*Expr, error) {
	value, entries := args[0], args[1:]
	searched := func(e *Expr) bool {
		return e.Type == json && (e.isList() || e.shape.Input || len(entries) == 1 && !e.isConstant())
	}
	scalar := value.Type != json && !value.isUntyped() && !looksLikeJSON(value)
	member := isField(value) && slices.ContainsFunc(entries, func(e *Expr) bool { return e.isList() || e.shape.Input || e.shape.Date })
	if !scalar && !member || !slices.ContainsFunc(entries, searched) {
		args, err := alikeShapes(args)
		if err != nil {
			return nil, err
		}
		return in(args[0], args[1:])
	}
	tests, err := mapAll(entries, func(e *Expr) (*Expr, error) {
		if !searched(e) {
			return callShaped("=", []*Expr{value, e})
		}
		return equalsOrIsIn(value, e)
	})
	if err != nil {
		return nil, err
	}
	return logical(orOp, tests)
}

// equalsOrIsIn chooses row by row, since only a row shows whether its JSON is an array.
func equalsOrIsIn(value, entry *Expr) (*Expr, error) {
	found, err := Call("list_contains", entry, value)
	if err != nil || entry.isList() && value.Type != json {
		return found, err
	}
	equal, err := comparison("=", value, entry)
	if err != nil {
		return nil, err
	}
	if value.Type == json {
		return logical(orOp, []*Expr{equal, found})
	}
	kind, err := resolve("json_type", entry)
	isArray, err := thenCall("=", kind, err, constText("ARRAY"))
	return thenCall("if", isArray, err, found, equal)
}

// joinsLists reports whether concat or || is given lists rather than text.
func joinsLists(args []*Expr) bool {
	firm := slices.DeleteFunc(slices.Clone(args), (*Expr).isUntyped)
	switch {
	case slices.ContainsFunc(firm, func(e *Expr) bool { return e.Type != json }):
		return false
	case slices.ContainsFunc(firm, (*Expr).isList):
		return true
	}
	return len(firm) > 1 && slices.ContainsFunc(firm, func(e *Expr) bool { return e.shape.Input })
}

// unlessArray gives JSON as text, but fails on an array, which DuckDB would join to another as a list.
func unlessArray(e *Expr) (*Expr, error) {
	row := func(c *call) error {
		if kindOf(c.json(0)) == '[' {
			return problem("this is an array; join arrays with list_concat(a, b), or as text with a::TEXT || b::TEXT")
		}
		return c.giveFromJSON(c.json(0))
	}
	// It has the key of the plain conversion, whose values it gives.
	return fold(&Expr{Type: text, op: "->>", args: []*Expr{e, constText("$")}, kernel: kernel{row: row}}), nil
}

func takesPath(name string) bool {
	overloads := functions()[name]
	return overloads != nil && slices.Contains([]string{"->", "->>", "json_value", "json_exists", "json_type", "json_array_length", "json_keys"}, overloads[0].name)
}

// constantTexts returns the elements of a constant list of text.
func constantTexts(list *Expr, what string) ([]*Expr, error) {
	written, ok := list.constantText()
	if t, _ := list.shape.element(); !ok || t != text {
		return nil, fmt.Errorf("a list of %s must be constant text, as in ['a', 'b']", what)
	}
	var texts []*Expr
	items := inside([]byte(written), '[')
	for item := items.next(); item != nil; item = items.next() {
		if kindOf(item) != '"' {
			return nil, fmt.Errorf("a list of %s cannot hold NULL", what)
		}
		texts = append(texts, constText(string(appendUnquoted(nil, item))))
	}
	return texts, nil
}

// atPaths applies a function of JSON at each of a list of paths.
func atPaths(name string, document, listed *Expr) (*Expr, error) {
	paths, err := constantTexts(listed, "paths")
	if err != nil {
		return nil, err
	}
	values, err := mapAll(paths, func(path *Expr) (*Expr, error) { return resolve(name, document, path) })
	if err != nil {
		return nil, err
	}
	all, listErr := list(values)
	absent, err := resolve("IS NULL", document)
	return thenCall("if", absent, firstError(listErr, err), constNull(json).loosen(), all)
}

// byFirstFormat reads a time by the first of a list of formats that fits.
func byFirstFormat(name string, value, listed *Expr) (*Expr, error) {
	formats, err := constantTexts(listed, "formats")
	if err != nil {
		return nil, err
	}
	attempts, err := mapAll(formats, func(format *Expr) (*Expr, error) {
		if format == formats[len(formats)-1] {
			return resolve(name, value, format)
		}
		return resolve("try_strptime", value, format)
	})
	if err != nil {
		return nil, err
	}
	return Call(coalesceOp, attempts...)
}
