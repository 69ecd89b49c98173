package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
)

func (o *overlay) setPrice(price int) {
	o.check(os.WriteFile(filepath.Join(o.files, "prices.csv"), fmt.Appendf(nil, "k,price\n1,%d\n", price), 0o644))
}

func (o *overlay) tablesOn(name string) []string {
	found, _ := filepath.Glob(filepath.Join(o.configs[name].Dir, "tables", strings.Repeat("?", 64)))
	return found
}

func (o *overlay) awaitReason(query, part string) {
	o.t.Helper()
	o.await("the reason "+part, func() bool { return strings.Contains(fmt.Sprint(o.query("hq", query).Reasons), part) })
}

var priced = patient + standing("q", "hq", "", "SELECT s, price FROM t JOIN 'prices.csv' p ON p.k = s % 2")

func TestASiteReadsOnWithItsLastTableUntilTheNextComes(t *testing.T) {
	o := newOverlay(t, "a")
	o.setPrice(10)
	o.log("a", 1)
	o.apply(priced)
	o.expect("q.out", `{"s":1,"price":10}`)

	o.crash("a")
	o.setPrice(20)
	o.apply(priced)
	o.check(os.RemoveAll(filepath.Join(o.configs["hq"].Dir, "tables")))
	o.start("a")
	o.awaitReason("q", "a: it is waiting for the lookup table prices.csv")
	o.crash("a")
	o.log("a", 3)
	o.start("a")
	o.expect("q.out", `{"s":1,"price":10}`, `{"s":3,"price":10}`)
	o.awaitChange("q", "a")

	o.apply(priced)
	o.log("a", 5)
	o.expect("q.out", `{"s":1,"price":10}`, `{"s":3,"price":10}`, `{"s":5,"price":20}`)
}

func TestATableComesFromAPeerAndOnlyToNodesThatJoin(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("c", func(c *node.Config) {
		var err error
		c.Labels = nil
		c.Join, err = o.nodes["hq"].Token(patience, identity.Edge, nil)
		o.check(err)
	})
	o.setPrice(10)
	o.log("a", 1)
	o.apply(priced)
	o.expect("q.out", `{"s":1,"price":10}`)
	// The admin's copy is damaged, which a site that joins must notice.
	stored := o.tablesOn("hq")[0]
	rows, err := os.ReadFile(stored)
	o.check(err)
	rows[len(rows)-1] ^= 2
	o.check(os.WriteFile(stored, rows, 0o600))
	o.log("b", 3)
	o.add("b", nil)
	o.expect("q.out", `{"s":1,"price":10}`, `{"s":3,"price":10}`)

	if found := o.tablesOn("c"); len(found) > 0 {
		t.Errorf("c has %s", found)
	}
	o.await("c to be refused", func() bool {
		err := o.nodes["c"].FetchTable(t.Context(), "q", "a")
		if err == nil {
			t.Fatal("c was sent the table")
		}
		return strings.Contains(err.Error(), "c does not run the join")
	})
	out, err := o.ask("SELECT sum(price * n) AS total FROM (SELECT s % 2 AS k, count(*) AS n FROM t GROUP BY 1) JOIN 'prices.csv' USING (k)",
		node.Question{Range: apply.Range{Since: stampOf(0)}})
	if err != nil || fmt.Sprint(out.lines()) != `[{"total":20}]` {
		t.Errorf("a join at the root gave %s, %v", out.lines(), err)
	}
}

func TestALargeTableIsRefusedUnread(t *testing.T) {
	o := newOverlay(t, "a")
	o.setPrice(10)
	o.check(os.Truncate(filepath.Join(o.files, "prices.csv"), 300e6))
	_, err := o.try(priced, apply.Options{})
	o.refused(err, "a lookup table may be 256 MB")
}
