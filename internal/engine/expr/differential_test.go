package expr

import (
	stdjson "encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

var (
	seed  = flag.Uint64("seed", 1, "the first seed of the random expressions that are compared with DuckDB")
	seeds = flag.Uint64("seeds", 1, "how many seeds to try")
)

const (
	expressionsPerSeed = 400
	rowsPerSeed        = 40
)

// grammar has the forms of each kind of value. The first of each can end an expression.
type grammar struct {
	forms map[string][]string
	// answers has an entry for each form that gives a whole answer, which is its kind.
	answers []string
}

func readGrammar(t *testing.T) grammar {
	g, kind := grammar{forms: map[string][]string{}}, ""
	for _, line := range readLines(t, "testdata/grammar.txt") {
		switch {
		case line == "" || line[0] == '#':
		case strings.HasSuffix(line, ":"):
			kind = strings.TrimSuffix(line, ":")
		default:
			if g.forms[kind] = append(g.forms[kind], line); !slices.Contains([]string{"compared", "pattern", "place"}, kind) {
				g.answers = append(g.answers, kind)
			}
		}
	}
	return g
}

var (
	choices = regexp.MustCompile(`\{[^{}]*¦[^{}]*\}`)
	holes   = regexp.MustCompile(`<[a-z]+>`)
)

// generate returns an expression as it is written for us and for DuckDB.
func (g grammar) generate(rng *rand.Rand, kind string, depth int) (ours, theirs string) {
	form := g.forms[kind][0]
	if depth > 0 {
		form = g.forms[kind][rng.IntN(len(g.forms[kind]))]
	}
	form, wrapper, wrapped := strings.Cut(form, " ==> ")
	form = choices.ReplaceAllStringFunc(form, func(list string) string {
		all := strings.Split(list[1:len(list)-1], "¦")
		return all[rng.IntN(len(all))]
	})
	between := holes.Split(form, -1)
	ours, theirs = between[0], between[0]
	for i, hole := range holes.FindAllString(form, -1) {
		a, b := g.generate(rng, hole[1:len(hole)-1], depth-rng.IntN(2)-int(bit(hole != form)))
		ours, theirs = ours+a+between[i+1], theirs+b+between[i+1]
	}
	if wrapped {
		theirs = "(" + strings.Replace(wrapper, "@", theirs, 1) + ")"
	}
	return ours, theirs
}

// randomRows returns rows of all the columns, and a statement that makes them a table.
func randomRows(t *testing.T, rng *rand.Rand, pools []pool) (grid, string) {
	g, names := grid{rows: &batch.Batch{Len: rowsPerSeed}}, "row"
	tuples := make([]string, rowsPerSeed)
	for _, p := range pools {
		chosen := make([]int32, rowsPerSeed)
		for row := range chosen {
			chosen[row] = rng.Int32N(int32(len(p.values)))
			tuples[row] += ", " + p.values[chosen[row]]
		}
		values := constants(t, p.values...)
		g.rows.Columns, g.columns = append(g.rows.Columns, values.Take(chosen)), append(g.columns, Column{Name: p.name, Type: values.Type})
		names += ", " + p.name
	}
	for row := range tuples {
		tuples[row] = fmt.Sprintf("(%d%s)", row, tuples[row])
	}
	return g, fmt.Sprintf("CREATE TABLE grid AS FROM (VALUES %s) AS t(%s);\n", strings.Join(tuples, ", "), names)
}

// answer is DuckDB's to one expression. A row that fails has no cell, and one that is NULL has a nil cell.
type answer struct {
	Number int
	Type   string
	Rows   [][]*string
}

// unsignedNaNMacro takes the sign off a NaN, which DuckDB would show in text, and which depends on the processor.
const unsignedNaNMacro = "CREATE MACRO unsigned_nan(v) AS CASE WHEN isnan(v) THEN 'nan'::DOUBLE ELSE v END;\n"

func askAll(t *testing.T, binary, table string, expressions []string) map[int]answer {
	var script strings.Builder
	script.WriteString("SET TimeZone = 'UTC'; SET threads = 1;\n" + table + shownMacro + unsignedNaNMacro)
	for i, written := range expressions {
		// One try inside another can crash DuckDB. Without it a row fails, and is not compared.
		written = strings.ReplaceAll(written, "try(", "(")
		fmt.Fprintf(&script, "SELECT json_object('Number', %d, 'Type', any_value(typeof(v[1])), 'Rows', "+
			"list(CASE WHEN v IS NOT NULL THEN [shown(v[1])] END ORDER BY row)) FROM (SELECT row, try([%s]) AS v FROM grid);\n", i, written)
	}
	output, complaint := runDuckDB(binary, script.String())
	answers := map[int]answer{}
	for line := range strings.Lines(output) {
		var a answer
		if err := stdjson.Unmarshal([]byte(line), &a); err != nil {
			t.Fatalf("DuckDB wrote %q: %v", line, err)
		}
		answers[a.Number] = a
	}
	if len(answers) < len(expressions)*9/10 {
		t.Fatalf("DuckDB answered only %d of %d expressions: %.2000s", len(answers), len(expressions), complaint)
	}
	return answers
}

// Wherever DuckDB has a value, ours must be the same.
func TestRandomExpressionsAgainstDuckDB(t *testing.T) {
	binary, err := exec.LookPath("duckdb")
	if err != nil {
		t.Skip("duckdb is not on the PATH")
	}
	pools, forms := readPools(t), readGrammar(t)
	for n := range *seeds {
		t.Run(fmt.Sprint("seed=", *seed+n), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(*seed+n, 0))
			rows, table := randomRows(t, rng, pools)
			ours, theirs := make([]string, expressionsPerSeed), make([]string, expressionsPerSeed)
			for i := range ours {
				ours[i], theirs[i] = forms.generate(rng, forms.answers[rng.IntN(len(forms.answers))], 1+rng.IntN(3))
			}
			answers := askAll(t, binary, table, theirs)
			for i, written := range ours {
				if a, ok := answers[i]; ok {
					checkAnswer(t, rows, written, a)
				}
			}
		})
	}
}

func checkAnswer(t *testing.T, g grid, written string, a answer) {
	e, err := bind(g.columns, written)
	if err != nil {
		if slices.ContainsFunc(a.Rows, func(cell []*string) bool { return cell != nil }) && !excuses.MatchString(err.Error()) {
			t.Errorf("%s is refused: %v", written, err)
		}
		return
	}
	for row, cell := range a.Rows {
		var f Failures
		value := e.Eval(g.rows.Slice(row, row+1), &f)
		got, want := show(&value, 0, f.Count() > 0), "NULL"
		switch {
		case cell == nil:
			continue
		case f.Count() > 0 && excuses.MatchString(f.First()[0].Reason):
			continue
		case f.Count() > 0:
			got = f.First()[0].Reason
		case cell[0] != nil && strings.HasSuffix(a.Type, "[]") && new(keys.Canonicalizer).Equal(value.At(0), []byte(*cell[0])):
			continue
		}
		if cell[0] != nil {
			want = quoteIfNeeded(strings.Replace(*cell[0], "-nan", "nan", 1))
		}
		if !same(e.Type, got, want) {
			var with string
			for _, i := range e.columns {
				with += fmt.Sprintf(" %s=%s", g.columns[i].Name, literal(&g.rows.Columns[i], row))
			}
			t.Errorf("%s with%s is %s, not %s", written, with, got, want)
			return
		}
	}
}

// excuses are the stated differences by which a row fails here and not in DuckDB: times and intervals have a shorter range,
// rounding does not wrap around, and a bad pattern is always an error.
var excuses = regexp.MustCompile(`outside the years|INTERVAL.*overflow|^round.*out of range|bad regular expression`)
