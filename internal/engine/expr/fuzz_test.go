package expr

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/sql"
)

// FuzzEval holds that no expression panics, on any path through the code, and that text and JSON results are well formed.
func FuzzEval(f *testing.F) {
	pools := readPools(f)
	paths, _ := filepath.Glob("testdata/duckdb/*.txt")
	for _, path := range paths {
		for _, line := range readLines(f, path) {
			if line[0] != '\t' && len(line)%4 == 0 {
				f.Add(line)
			}
		}
	}
	f.Fuzz(func(t *testing.T, written string) { checkExpression(t, pools, written) })
}

func checkExpression(t testing.TB, pools []pool, written string) {
	_, node, err := sql.ParseExpr(written)
	names := 0
	sql.Walk(node, func(e sql.Expr) bool {
		_, isName := e.(*sql.Name)
		names += int(bit(isName))
		return true
	})
	if err != nil || names > 3 {
		return
	}
	g := newGrid(t, pools, node)
	e, err := bind(g.columns, written)
	if err != nil {
		return
	}
	rows := g.rows.Take(slices.DeleteFunc(keys.Sequence[int32](g.rows.Len), func(row int32) bool { return int(row)%(1+g.rows.Len/100) != 0 }))
	checkPathsAgree(t, written, e, rows)
	values := e.Eval(rows, &Failures{})
	for row := range values.Ends {
		if v := values.At(row); !values.IsNull(row) && (!utf8.Valid(v) || e.Type == json && !jsonscan.Valid(v)) {
			t.Fatalf("%s gives the malformed %s %q", written, e.Type, v)
		}
	}
}

// TestEveryOverloadOnEdgeValues calls each function on the extremes of each type, whether or not they make sense for it.
func TestEveryOverloadOnEdgeValues(t *testing.T) {
	pools := append(readPools(t),
		pool{"instant", "TIMESTAMP", []string{"make_timestamp_ns(-9223372036854775808)", "make_timestamp_ns(9223372036854775807)", "NULL::TIMESTAMP"}},
		pool{"length", "INTERVAL", []string{"to_nanoseconds(-9223372036854775808)", "to_nanoseconds(9223372036854775807)", "to_nanoseconds(-1)"}})
	columns := map[batch.Type][]string{
		anyType: {"x", "j"}, boolean: {"p"}, integer: {"i", "i2"}, huge: {"h", "g"}, double: {"x", "y"},
		text: {"s", "part"}, timestamp: {"instant", "ts"}, interval: {"length", "iv"}, json: {"j", "v"},
	}
	for name, overloads := range functions() {
		for _, o := range overloads {
			if name != o.name {
				continue
			}
			var args []string
			for k, param := range o.params {
				args = append(args, columns[param][k%len(columns[param])])
			}
			checkExpression(t, pools, (&Expr{op: name}).describeWith(args))
		}
	}
	for _, u := range units {
		for _, call := range []string{"date_trunc('%s', instant)", "date_diff('%s', instant, ts)", "date_sub('%s', ts, instant)"} {
			checkExpression(t, pools, fmt.Sprintf(call, u.name))
		}
	}
}
