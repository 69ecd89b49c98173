package expr

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// callShaped is Call with the rules for lists and dates.
func callShaped(name string, args ...*Expr) *Expr {
	switch name {
	case "<", "<=", ">", ">=", "BETWEEN":
		if slices.ContainsFunc(args, isField) && slices.ContainsFunc(args, isNumeral) {
			return orderByKind(name, args)
		}
		fallthrough
	case "greatest", "least":
		CheckOrdered(args...)
		args = alikeShapes(args)
		if outline := sharedOutline(args); outline != "" {
			return orderByOutline(name, args, outline)
		}
	case "=", "<>", "IS DISTINCT FROM", "nullif":
		args = alikeShapes(args)
	case "IN":
		return inShaped(args)
	case coalesceOp, "ifnull", "LIST", "list_value":
		args = alternatives(args)
	case "if":
		if len(args) == 3 {
			return choiceShaped(args)
		}
	case "||", "concat":
		switch {
		case joinsLists(args) && name == "concat":
			return concatLists("list_concat", args)
		case joinsLists(args):
			return concatLists(name, args)
		case len(args) > 1 && xslices.All(args, (*Expr).isJSON):
			args = xslices.Map(args, unlessArray)
		default:
			args = xslices.Map(args, asText)
		}
	case "concat_ws", "printf", "format":
		args = xslices.Map(args, asText)
	case "to_json", "json_quote", "json_array", "json_object":
		args = xslices.Map(args, Written)
	case "+", "-":
		if e := addDays(name, args[0], args[len(args)-1]); e != nil {
			return e
		}
	case "repeat":
		if len(args) > 0 && (args[0].isList() || args[0].shape.Input) {
			fail("repeat takes text; join lists with list_concat(a, b), or make text of JSON with value->>'$'")
		}
	case "strptime", "try_strptime":
		if len(args) == 2 && args[1].isList() {
			return byFirstFormat(name, args[0], args[1])
		}
	case "time_bucket":
		return bucketOfDate(args)
	}
	if len(args) == 2 && args[1].isList() && takesPath(name) {
		return atPaths(name, args[0], args[1])
	}
	return Call(name, args...)
}

// CheckOrdered refuses values that cannot be put in order.
func CheckOrdered(values ...*Expr) {
	if slices.ContainsFunc(values, func(e *Expr) bool { return e.shape.Item == interval }) {
		fail("lists of intervals have no order; make lists of their seconds, as in [epoch(a), epoch(b)]")
	}
}

// CheckMixable refuses alternatives that are lists of dates and lists of timestamps, which hold one instant as different text.
func CheckMixable(values ...*Expr) {
	holds := func(date bool) bool {
		return slices.ContainsFunc(values, func(e *Expr) bool { return e.shape.Item == timestamp && e.shape.Date == date })
	}
	if holds(true) && holds(false) {
		fail("lists of dates and lists of timestamps do not mix; cast each date, as in [day::TIMESTAMP]")
	}
}

// alikeShapes prepares values for being compared.
func alikeShapes(values []*Expr) []*Expr {
	list, ok := xslices.Find(values, (*Expr).isList)
	if !ok {
		return literalsAsDates(values)
	}
	for _, e := range values {
		if _, ok := list.shape.merge(e.shape); !ok {
			CheckMixable(values...)
			fail("cannot compare %s with %s; cast their elements to one type", list.shape.listName(), e.shape.listName())
		}
		if !standsForJSON(e) {
			fail("cannot compare a list with %s; write a list as ['a', 'b'], or search one with list_contains(list, value)", e.Type)
		}
	}
	return widenLists(values)
}

// standsForJSON reports whether e is JSON, or is a literal that can be.
func standsForJSON(e *Expr) bool { return e.isJSON() || e.isUntyped() || looksLikeJSON(e) }

// alternatives prepares values for standing in for each other.
func alternatives(values []*Expr) []*Expr {
	CheckMixable(values...)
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
func orderByKind(name string, args []*Expr) *Expr {
	numbers := xslices.Map(args, func(e *Expr) *Expr {
		if isNumeral(e) {
			return Cast(e, json)
		}
		return e
	})
	field, _ := xslices.Find(args, isField)
	asNumbers := Call(name, numbers...)
	return Call("if", isKind(field, "VARCHAR"), Call(name, args...), asNumbers)
}

// isKind builds a test of a JSON value's type.
func isKind(value *Expr, kind string) *Expr {
	return Call("=", resolve("json_type", value), constText(kind))
}

// choiceShaped is choice with the rules for lists and dates.
func choiceShaped(args []*Expr) *Expr {
	results := alternatives(resultsOf(args))
	args = slices.Clone(args)
	for k := range args {
		if isResult(args, k) {
			args[k] = results[k/2]
		}
	}
	return choice(args)
}

// inShaped builds IN. A single value is looked for inside an entry that is a list, as in 'urgent' IN (tags).
func inShaped(args []*Expr) *Expr {
	value, entries := args[0], args[1:]
	searched := func(e *Expr) bool {
		return e.Type == json && (e.isList() || e.shape.Input || len(entries) == 1 && !e.isConstant())
	}
	member := isField(value) && slices.ContainsFunc(entries, func(e *Expr) bool { return e.isList() || e.shape.Input || e.shape.Date })
	if standsForJSON(value) && !member || !slices.ContainsFunc(entries, searched) {
		return Call("IN", alikeShapes(args)...)
	}
	return logical(orOp, xslices.Map(entries, func(e *Expr) *Expr {
		if searched(e) {
			return equalsOrIsIn(value, e)
		}
		return callShaped("=", value, e)
	})...)
}

// equalsOrIsIn chooses row by row, since only a row shows whether its JSON is an array.
func equalsOrIsIn(value, entry *Expr) *Expr {
	found := Call("list_contains", entry, value)
	switch {
	case value.Type == json:
		return logical(orOp, comparison("=", value, entry), found)
	case entry.isList():
		return found
	}
	return Call("if", isKind(entry, "ARRAY"), found, comparison("=", value, entry))
}

// joinsLists reports whether concat or || is given lists rather than text.
func joinsLists(args []*Expr) bool {
	firm := xslices.Without(args, (*Expr).isUntyped)
	hasInput := len(firm) > 1 && slices.ContainsFunc(firm, func(e *Expr) bool { return e.shape.Input })
	return xslices.All(firm, (*Expr).isJSON) && (hasInput || slices.ContainsFunc(firm, (*Expr).isList))
}

// unlessArray gives JSON as text, but fails on an array, which DuckDB would join to another as a list.
func unlessArray(e *Expr) *Expr {
	row := func(c *call) error {
		if kindOf(c.json(0)) == '[' {
			return problem("this is an array; join arrays with list_concat(a, b), or as text with a::TEXT || b::TEXT")
		}
		return c.giveFromJSON(c.json(0))
	}
	// It has the key of the plain conversion, whose values it gives.
	return fold(&Expr{Type: text, op: "->>", args: []*Expr{e, constText("$")}, kernel: kernel{row: row}})
}

func takesPath(name string) bool {
	overloads := functions()[name]
	return overloads != nil && slices.Contains([]string{"->", "->>", "json_value", "json_exists", "json_type", "json_array_length", "json_keys"}, overloads[0].name)
}

// constantTexts returns the elements of a constant list of text.
func constantTexts(list *Expr, what string) []*Expr {
	written, ok := list.constantText()
	if t, _ := list.shape.element(); !ok || t != text {
		fail("a list of %s must be constant text, as in ['a', 'b']", what)
	}
	var texts []*Expr
	items := inside([]byte(written), '[')
	for item := items.next(); item != nil; item = items.next() {
		if kindOf(item) != '"' {
			fail("a list of %s cannot hold NULL", what)
		}
		texts = append(texts, constText(string(appendUnquoted(nil, item))))
	}
	return texts
}

// atPaths applies a function of JSON at each of a list of paths.
func atPaths(name string, document, listed *Expr) *Expr {
	values := xslices.Map(constantTexts(listed, "paths"), func(path *Expr) *Expr { return resolve(name, document, path) })
	return Call("if", resolve("IS NULL", document), Null(json).loosen(), list(values))
}

// byFirstFormat reads a time by the first of a list of formats that fits.
func byFirstFormat(name string, value, listed *Expr) *Expr {
	formats := constantTexts(listed, "formats")
	return Call(coalesceOp, xslices.Map(formats, func(format *Expr) *Expr {
		if format == formats[len(formats)-1] {
			return resolve(name, value, format)
		}
		return resolve("try_strptime", value, format)
	})...)
}
