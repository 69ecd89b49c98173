package expr

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weirstream/weir/internal/engine/batch"
)

// overload is one signature of a function or operator.
type overload struct {
	name   string // the first of its names, so that synonyms compare equal
	result batch.Type
	params []batch.Type
	// spare is how many of the last parameters may be left out. With repeats, the last may come any number of times.
	spare   int
	repeats bool
	shape   Shape
	kernel  kernel
	// prepare, if set, makes the row function once the arguments are known, and checks those that are constant.
	prepare func(args []*Expr) rowFunc
}

type table map[string][]*overload

// functions is built on first use, and never changes.
var functions = sync.OnceValue(func() table {
	t := table{}
	t.addArithmetic()
	t.addComparisons()
	t.addLike()
	t.addText()
	t.addEncodings()
	t.addURLs()
	t.addPrintf()
	t.addRegex()
	t.addMaths()
	t.addTime()
	t.addTimeFormats()
	t.addJSON()
	t.addLists()
	return t
})

// add enters an overload under each of the names, which commas divide. Of two that fit equally, the earlier is chosen.
func (t table) add(names string, params []batch.Type, result batch.Type, row rowFunc) *overload {
	all := strings.Split(names, ", ")
	o := &overload{name: all[0], result: result, params: params, kernel: kernel{row: row}}
	for _, name := range all {
		t[name] = append(t[name], o)
	}
	return o
}

func of(params ...batch.Type) []batch.Type { return params }

func (o *overload) optional(n int) *overload {
	o.spare = n
	return o
}

func (o *overload) variadic() *overload {
	o.repeats = true
	return o
}

func (o *overload) neverFails() *overload {
	o.kernel.total = true
	return o
}

func (o *overload) seesNulls() *overload {
	o.kernel.seesNulls = true
	return o
}

func (o *overload) listOf(item batch.Type) *overload {
	o.shape = Shape{Depth: 1, Item: item}
	return o
}

func (o *overload) givesDate() *overload {
	o.shape.Date = true
	return o
}

func (o *overload) inBulk(bulk func(c *call, n int) bool) *overload {
	o.kernel.bulk = bulk
	return o
}

func (o *overload) prepared(prepare func(args []*Expr) rowFunc) *overload {
	o.prepare = prepare
	return o
}

func (o *overload) takes(n int) bool {
	return n >= len(o.params)-o.spare && (n <= len(o.params) || o.repeats)
}

func (o *overload) param(k int) batch.Type { return o.params[min(k, len(o.params)-1)] }

// signature writes the overload for a message.
func (o *overload) signature(name string) string {
	params := make([]string, len(o.params))
	for k, t := range o.params {
		params[k] = t.String()
		if t == anyType {
			params[k] = "ANY"
		}
		if k >= len(o.params)-o.spare {
			params[k] = "[" + params[k] + "]"
		}
	}
	if isOperator(name) { // LIKE's escape character is no operand
		params = params[:len(params)-o.spare]
	}
	if o.repeats {
		params = append(params, "...")
	}
	return (&Expr{op: name}).describeWith(params)
}

// functionNames lists what can be called by name.
func functionNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(specialForms)), maps.Keys(functions()))
	slices.Sort(names)
	return slices.DeleteFunc(names, isOperator)
}
