// Package aggregate holds SQL's aggregate functions. Each keeps its state for many groups in columns, and can hand
// that state to another node as partial rows, which merge in any order.
package aggregate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// EncodingVersion numbers the forms of partial rows. Nodes that run one query must have the same.
const EncodingVersion = 1

// State is one function's state for groups that are numbered from 0.
type State interface {
	// Grow makes room for this many groups.
	Grow(groups int)
	// Add puts row i of the arguments into groups[i]. It counts weights[i] times, or once if weights is nil.
	Add(groups []int32, args []batch.Column, weights []int64)
	// Merge puts partial row i into groups[i].
	Merge(groups []int32, partial []batch.Column) error
	// Partial returns the groups' states, in new memory.
	Partial(groups []int32) []batch.Column
	// Final returns the groups' results.
	Final(groups []int32) batch.Column
	// Size returns the bytes held.
	Size() int
}

// Function is an aggregate function for arguments of known types.
type Function struct {
	// Key is the same for functions that compute the same.
	Key string
	// Args has the types that the arguments must be cast to.
	Args   []batch.Type
	Result batch.Type
	// Biased is set if the result from a weighted sample is wrong on average.
	Biased bool
	New    func() State
}

// Signature says how a function is called.
type Signature struct {
	Example string
	Args    int
	// Parameter is the type of a constant that follows the arguments, or 0.
	Parameter batch.Type
	bind      func(args []batch.Type, parameter float64) (Function, error)
}

// Holistic reports whether the function needs all of a group's values, and so is bound by [BindHolistic].
func (s Signature) Holistic() bool { return s.bind == nil }

var signatures = map[string]Signature{
	"count":                 {"count(*) or count(x)", 1, 0, bindCount},
	"count_if":              {"count_if(x > 0)", 1, 0, bindCountIf},
	"sum":                   {"sum(x)", 1, 0, bindSum},
	"avg":                   {"avg(x)", 1, 0, bindAverage},
	"min":                   {"min(x)", 1, 0, bindExtreme(least)},
	"max":                   {"max(x)", 1, 0, bindExtreme(greatest)},
	"any_value":             {"any_value(x)", 1, 0, bindAnyValue},
	"bool_and":              {"bool_and(x > 0)", 1, 0, bindLogic(least)},
	"bool_or":               {"bool_or(x > 0)", 1, 0, bindLogic(greatest)},
	"arg_min":               {"arg_min(price, time)", 2, 0, bindArgument(least)},
	"arg_max":               {"arg_max(price, time)", 2, 0, bindArgument(greatest)},
	"var_samp":              {"var_samp(x)", 1, 0, bindSpread(1, false)},
	"var_pop":               {"var_pop(x)", 1, 0, bindSpread(0, false)},
	"stddev_samp":           {"stddev_samp(x)", 1, 0, bindSpread(1, true)},
	"stddev_pop":            {"stddev_pop(x)", 1, 0, bindSpread(0, true)},
	"approx_count_distinct": {"approx_count_distinct(x)", 1, 0, bindCardinality},
	"approx_quantile":       {"approx_quantile(x, 0.99)", 1, batch.Double, bindQuantile},
	"approx_top_k":          {"approx_top_k(x, 10)", 1, batch.BigInt, bindFrequent},
	"corr":                  {"corr(y, x)", 2, 0, bindRegression(moments.correlation)},
	"regr_slope":            {"regr_slope(y, x)", 2, 0, bindRegression(moments.slope)},
	"list":                  {"list(x) or list(x ORDER BY time)", 1, 0, nil},
	"string_agg":            {"string_agg(x, ', ' ORDER BY time)", 1, batch.Text, nil},
	"histogram":             {"histogram(x); for buckets, round x first", 1, 0, nil},
	"median":                {"median(x)", 1, 0, nil},
	"quantile_cont":         {"quantile_cont(x, 0.99)", 1, batch.Double, nil},
	"quantile_disc":         {"quantile_disc(x, 0.99)", 1, batch.Double, nil},
}

var synonyms = map[string]string{
	"mean": "avg", "countif": "count_if", "variance": "var_samp", "stddev": "stddev_samp",
	"argmin": "arg_min", "min_by": "arg_min", "argmax": "arg_max", "max_by": "arg_max",
	"array_agg": "list", "group_concat": "string_agg", "listagg": "string_agg", "quantile": "quantile_disc",
}

// Canonical returns the main name of a function that has several.
func Canonical(name string) string { return cmp.Or(synonyms[name], name) }

// Lookup returns the signature of the named aggregate function, if there is one.
func Lookup(name string) (Signature, bool) {
	signature, ok := signatures[Canonical(name)]
	return signature, ok
}

// Bind returns the named function for arguments of these types. Only count may have none.
func Bind(name string, args []batch.Type, parameter float64, distinct bool) (Function, error) {
	signature, _ := Lookup(name)
	f, err := signature.bind(slices.Clone(args), parameter)
	if err != nil {
		return f, fmt.Errorf("%s %w", name, err)
	}
	name = Canonical(name)
	f.Key = fmt.Sprintf("%s%v%v", name, f.Args, parameter)
	if !distinct || slices.Contains([]string{"min", "max", "any_value", "bool_and", "bool_or", "approx_count_distinct"}, name) {
		return f, nil
	}
	if name == "corr" || name == "regr_slope" {
		return overDistinctRows(name, f), nil
	}
	if len(args) != 1 {
		return f, fmt.Errorf("DISTINCT needs exactly one argument, as in count(DISTINCT x)")
	}
	inner := f
	f.Key, f.Biased = "distinct "+f.Key, true
	f.New = func() State { return newDistinct(inner, name == "count") }
	return f, nil
}

func notNumeric(t batch.Type) error {
	if t == batch.Timestamp || t == batch.Interval {
		return fmt.Errorf("needs a number, not %s; take its seconds with epoch(...)", t)
	}
	return fmt.Errorf("needs a number, not %s; convert it with CAST(... AS DOUBLE)", t)
}

// weight returns how many times a row counts.
func weight(weights []int64, row int) int64 {
	if weights == nil {
		return 1
	}
	return weights[row]
}

// absent returns the Nulls of a column of these groups.
func absent(seen []bool, groups []int32) []bool {
	var nulls []bool
	for i, group := range groups {
		if !seen[group] {
			nulls = keys.Extend(nulls, len(groups))
			nulls[i] = true
		}
	}
	return nulls
}
