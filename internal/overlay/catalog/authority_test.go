package catalog

import (
	"errors"
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/overlay/identity"
)

func restart(c *Catalog) *Catalog {
	dir := filepath.Dir(c.journal.path)
	return must(Open(dir, must(identity.Load(dir))))
}

// offer gives one catalog all that another has, and returns its refusal.
func offer(to, from *Catalog) error {
	records, _, _ := from.Missing(to.Index(), math.MaxInt)
	return to.Merge(records)
}

func valueOf(c *Catalog, name string) string {
	record, _ := c.Get("query", name)
	return string(record.Value)
}

func TestAReplacementOutranksAllThatTheOldAuthoritySigns(t *testing.T) {
	old, second, shop := overlay(t)
	recovery := must(old.NewRecoveryKey())
	check(old.Put(Change{"query", "q", []byte("ours")}))
	pull(second, old)
	pull(shop, old)

	// Only second hears of these.
	old.clock = math.MaxUint64 - 4
	check(old.Put(Change{"query", "q", []byte("theirs")}, Change{"query", "extra", []byte("theirs")}))
	check(errors.Join(old.Admit(Member{Name: "stranger", ID: "x", Admin: true}), old.Revoke(shop.id.ID())))
	pull(second, old)
	_, mark := second.MembersSince(0)

	check(shop.ReplaceAuthority(recovery, time.Now()))
	first, _, _ := shop.Missing(second.Index(), 1)
	check(second.Merge(first))
	if got := restart(second); got.Authority().Whole || got.Authority().Term == 0 || valueOf(got, "q") == "" || got.id.Admin() {
		t.Errorf("halfway, the authority is %+v, q is %q, and admin is %t", got.Authority(), valueOf(got, "q"), got.id.Admin())
	}
	pull(second, shop)
	members, _ := second.MembersSince(mark)
	for _, m := range members {
		if m.Admin != (m.Name == "shop") || m.Revoked != (m.Name == "stranger") || len(members) != 4 {
			t.Errorf("of %d members, one is %+v", len(members), m)
		}
	}
	if offer(second, old) == nil || offer(shop, old) == nil {
		t.Error("the old authority's records were not refused")
	}
	shop = restart(shop)
	check(shop.Put(Change{"query", "later", []byte("ours")}))
	pull(second, shop)
	for _, c := range []*Catalog{second, restart(second)} {
		if digestOf(c) != digestOf(shop) || valueOf(c, "q") != "ours" || valueOf(c, "extra") != "" || !c.Authority().Whole {
			t.Errorf("q is %q, extra is %q, and the authority %+v", valueOf(c, "q"), valueOf(c, "extra"), c.Authority())
		}
		if err := c.Put(Change{"query", "q", nil}); !errors.Is(err, identity.ErrNotAdmin) {
			t.Errorf("a former admin wrote a record: %v", err)
		}
	}

	// The key works again, and a node may miss a whole term.
	check(second.ReplaceAuthority(recovery, time.Time{}))
	pull(shop, second)
	pull(old, second)
	if shop.id.Admin() || old.id.Admin() || !restart(second).id.Admin() || digestOf(old) != digestOf(second) {
		t.Error("the second replacement did not take over")
	}
}

func TestTheRecoveryKeyCannotBeChanged(t *testing.T) {
	hq, second, shop := overlay(t)
	if err := shop.ReplaceAuthority(identity.NewKey(), time.Now()); !errors.Is(err, ErrNoRecoveryKey) {
		t.Errorf("with no recovery key: %v", err)
	}
	must(hq.NewRecoveryKey())
	pull(shop, hq)
	if _, err := hq.NewRecoveryKey(); !errors.Is(err, ErrHasRecoveryKey) {
		t.Errorf("making a second key: %v", err)
	}
	other := must(second.NewRecoveryKey())
	check(second.ReplaceAuthority(other, time.Now()))
	if offer(shop, second) == nil || shop.Authority().Term != 0 {
		t.Error("another recovery key replaced the authority")
	}
	if err := shop.ReplaceAuthority(other, time.Now()); !errors.Is(err, ErrWrongKey) {
		t.Errorf("with another key: %v", err)
	}
}
