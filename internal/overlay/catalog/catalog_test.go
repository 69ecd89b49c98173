package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/overlay/identity"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// overlay returns the catalogs of two admins and a shop, which list all three.
func overlay(t *testing.T) (hq, second, shop *Catalog) {
	dir := t.TempDir()
	hq = must(Open(dir, must(identity.Found(dir, identity.Profile{Name: "hq"}))))
	issue := func(p identity.Profile) *Catalog {
		dir := t.TempDir()
		return must(Open(dir, must(hq.id.Issue(dir, p))))
	}
	second, shop = issue(identity.Profile{Name: "second", Admin: true}), issue(identity.Profile{Name: "shop"})
	for _, c := range []*Catalog{hq, second, shop} {
		check(hq.Admit(Member{Name: c.id.Name(), ID: c.id.ID(), Keys: c.id.Keys(), Admin: c.id.Admin(), FixedLabels: map[string]string{"role": c.id.Name()}}))
	}
	pull(second, hq)
	pull(shop, hq)
	return hq, second, shop
}

// pull fetches in small parts.
func pull(to, from *Catalog) {
	for {
		records, complete, err := from.Missing(to.Index(), 500)
		check(errors.Join(err, to.Merge(records)))
		if complete {
			return
		}
	}
}

func reopen(c *Catalog) *Catalog { return must(Open(filepath.Dir(c.journal.path), c.id)) }

func digestOf(c *Catalog) Digest {
	digest, _ := c.State()
	return digest
}

func names(c *Catalog) (list string) {
	for _, record := range c.List("query") {
		list += record.Name
	}
	return list
}

func TestPutAndDelete(t *testing.T) {
	hq, _, shop := overlay(t)
	changed := hq.Changed()
	check(hq.Put(Change{"query", "b", []byte("2")}, Change{"query", "a", []byte{}}, Change{"query", "c", []byte("3")}))
	<-changed
	pull(shop, hq)
	check(hq.Put(Change{"query", "c", nil}))
	pull(hq, shop)
	if _, ok := hq.Get("query", "c"); ok || names(reopen(hq)) != "ab" {
		t.Errorf("after a deletion and an exchange with a stale node: %s", names(hq))
	}
	if err := hq.Put(Change{"query", "d", []byte{}}, Change{"query", "e", make([]byte, MaxValue+1)}); err == nil || names(hq) != "ab" {
		t.Errorf("too large a value: %v, and the catalog holds %s", err, names(hq))
	}
}

func TestCatalogsConverge(t *testing.T) {
	hq, second, shop := overlay(t)
	all, random := []*Catalog{hq, second, shop}, rand.New(rand.NewPCG(1, 1))
	for i := range 60 {
		change := Change{"query", fmt.Sprint(random.IntN(5)), []byte{byte(i)}}
		if random.IntN(4) == 0 {
			change.Value = nil
		}
		check(all[random.IntN(2)].Put(change))
		pull(all[random.IntN(3)], all[random.IntN(3)])
	}
	for i := range 6 {
		pull(all[(i+1)%3], all[i%3])
	}
	for _, c := range all {
		if c = reopen(c); digestOf(c) != digestOf(hq) || !reflect.DeepEqual(c.List("query"), hq.List("query")) {
			t.Errorf("%s holds %v, and hq %v", c.id.Name(), c.List("query"), hq.List("query"))
		}
	}
}

func TestNodeCanWriteOnlyItsOwnSite(t *testing.T) {
	hq, _, shop := overlay(t)
	before := digestOf(hq)
	for _, author := range []string{shop.id.ID(), hq.id.ID()} {
		for _, change := range []Change{
			{"query", "mine", []byte("x")},
			{kindMember, "shop", []byte(`{"admin": true}`)},
			{kindRevocation, hq.id.ID(), []byte{}},
			{kindSite, "hq/" + hq.id.ID(), []byte(`{"address": "shop:1"}`)},
			{kindSite, "shop/extra/" + shop.id.ID(), []byte(`{}`)},
		} {
			e := newEntry(change, 99, author)
			e.signature = shop.id.SignFor(identity.ForRecord, e.signed())
			if err := hq.Merge(encode([]*entry{e})); digestOf(hq) != before {
				t.Fatalf("%s %s was accepted (%v)", change.Kind, change.Name, err)
			}
		}
	}
	check(shop.SetSite(Site{Address: "shop:7400", Labels: map[string]string{"role": "hq", "rack": "7"}}))
	pull(hq, shop)
	member, _ := hq.Member("shop")
	if member.Site.Address != "shop:7400" || !reflect.DeepEqual(member.Labels(), map[string]string{"role": "shop", "rack": "7"}) {
		t.Errorf("the shop is %+v", member)
	}
}

func TestAlteredRecordsAreRefused(t *testing.T) {
	hq, _, shop := overlay(t)
	before, mark := hq.State()
	check(hq.Put(Change{"query", "a", []byte("SELECT 1")}))
	records, _, _ := hq.Since(mark, 1000)
	for i := range records {
		altered := bytes.Clone(records)
		altered[i] ^= 1
		if err := errors.Join(shop.Merge(altered), shop.Merge(records[:i])); err == nil || digestOf(shop) != before {
			t.Fatalf("a change at byte %d: %v", i, err)
		}
	}
	if check(shop.Merge(records)); names(shop) != "a" {
		t.Error("the true record was refused")
	}
}

func TestDamageCostsOneChange(t *testing.T) {
	for want, damage := range map[string]func([]byte) []byte{
		"ab": func(data []byte) []byte { return data[:len(data)-9] },
		"ac": func(data []byte) []byte { return bytes.Replace(data, []byte("value b"), []byte("value B"), 1) },
		"":   func([]byte) []byte { return nil },
	} {
		hq, _, _ := overlay(t)
		for _, name := range []string{"a", "b", "c"} {
			check(hq.Put(Change{"query", name, []byte("value " + name)}))
		}
		check(os.WriteFile(hq.journal.path, damage(must(os.ReadFile(hq.journal.path))), 0o600))
		damaged := reopen(hq)
		if names(damaged) != want || damaged.Damage() == "" {
			t.Errorf("kept %q, want %q; reported %q", names(damaged), want, damaged.Damage())
		}
		pull(damaged, hq)
		if mended := reopen(hq); names(mended) != "abc" || mended.Damage() != "" {
			t.Errorf("after an exchange: %q, %q", names(mended), mended.Damage())
		}
	}
}

func TestForeignFilesAreRefused(t *testing.T) {
	hq, _, _ := overlay(t)
	other, _, _ := overlay(t)
	dir := filepath.Dir(hq.journal.path)
	if _, err := Open(dir, other.id); err == nil || !strings.Contains(err.Error(), "another overlay") {
		t.Errorf("another overlay's file: %v", err)
	}
	data := must(os.ReadFile(hq.journal.path))
	data[len(fileMagic)]++
	check(os.WriteFile(hq.journal.path, data, 0o600))
	if _, err := Open(dir, hq.id); err == nil || !strings.Contains(err.Error(), "upgrade Weir") {
		t.Errorf("a newer file: %v", err)
	}
}

func TestFileStaysSmall(t *testing.T) {
	hq, _, _ := overlay(t)
	for range 20 {
		check(hq.Put(Change{"query", "a", make([]byte, 100_000)}))
	}
	if size := must(os.Stat(hq.journal.path)).Size(); size > 400_000 || digestOf(reopen(hq)) != digestOf(hq) {
		t.Errorf("the file takes %d bytes", size)
	}
}

func TestFailingDisk(t *testing.T) {
	hq, second, shop := overlay(t)
	check(errors.Join(os.Remove(second.journal.path), os.Mkdir(second.journal.path, 0o700)))
	if err := second.Put(Change{"query", "a", []byte{}}); err == nil || names(second) != "" {
		t.Errorf("a change that was not saved: %v, %q", err, names(second))
	}
	check(hq.Revoke(shop.id.ID()))
	err := second.Merge(hq.Revocation(shop.id.ID()))
	if member, _ := second.Member("shop"); err == nil || !member.Revoked {
		t.Errorf("a revocation that was not saved: %v, in force %t", err, member.Revoked)
	}
	check(errors.Join(os.Remove(second.journal.path), second.Put(Change{"query", "b", []byte{}})))
	if digestOf(reopen(second)) != digestOf(second) {
		t.Error("the file has not caught up")
	}
}
