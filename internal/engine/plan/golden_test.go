package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
)

// checkGolden compares what each script of a file gives in a world where bid and auction are endless.
func checkGolden(t *testing.T, path string, describe func(*plan.Script, error) string) {
	w, cases := auctions(1, 10, time.Second, time.Second).endless(), readGolden(t, path)
	for i, c := range cases {
		got := strings.Split(strings.TrimSpace(describe(plan.Compile("q.sql", c.script, w))), "\n")
		if cases[i].want = got; !*rewrite {
			sameLines(t, c.script, got, c.want)
		}
	}
	if *rewrite {
		writeGolden(t, path, cases)
	}
}

func TestRefusals(t *testing.T) {
	checkGolden(t, "testdata/refusals.txt", func(script *plan.Script, err error) string {
		if err == nil {
			t.Errorf("not refused: %s", script.Queries[0].Definition().Select)
			return "accepted"
		}
		message, _, _ := strings.Cut(err.Error(), "\n")
		return message
	})
}

func TestPlans(t *testing.T) {
	checkGolden(t, "testdata/plans.txt", func(script *plan.Script, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		var text strings.Builder
		for _, q := range script.Queries {
			fmt.Fprintf(&text, "%s: %s, per node %v, tree %v, splittable %v, limit %d, gives %v\n", q.Name, q.Kind, q.PerNode, q.Tree, q.Splittable, q.Limit, q.Output)
			for i, input := range q.Inputs {
				var read []string
				for column, needed := range input.Needed {
					if needed {
						read = append(read, input.Source.Columns[column].Name)
					}
				}
				fmt.Fprintf(&text, "  %s reads %v\n", input.Source.Name, read)
				for _, step := range q.EdgeSteps(i) {
					fmt.Fprintf(&text, "    %s\n", step)
				}
			}
			for _, step := range q.RootSteps() {
				fmt.Fprintf(&text, "  root: %s\n", step)
			}
		}
		return text.String()
	})
}
