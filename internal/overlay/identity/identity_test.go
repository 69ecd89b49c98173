package identity

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestIdentitiesAreKept(t *testing.T) {
	hqDir, shopDir := t.TempDir(), t.TempDir()
	if _, err := Load(hqDir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder: %v", err)
	}
	hq := must(Found(hqDir, Profile{Name: "hq"}))
	issued := must(must(Load(hqDir)).Issue(shopDir, Profile{Name: "shop"}))
	shop := must(Load(shopDir))
	if shop.Name() != "shop" || shop.ID() != issued.ID() || shop.ID() == hq.ID() || shop.Admin() || !hq.Admin() {
		t.Errorf("loaded %s %s, admin %t", shop.Name(), shop.ID(), shop.Admin())
	}
	signature := shop.Sign([]byte("x"))
	if key := issued.Keys().Signing; !Verify(key, ForData, []byte("x"), signature) || Verify(key, ForRecord, []byte("x"), signature) {
		t.Error("a signature does not hold for exactly its purpose")
	}
	if info := must(os.Stat(filepath.Join(hqDir, identityFile))); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}
	if must(read(filepath.Join(shopDir, identityFile))).Authority != nil {
		t.Error("a node that is no admin holds the authority")
	}
	if _, err := shop.Issue(t.TempDir(), Profile{Name: "friend"}); !errors.Is(err, ErrNotAdmin) {
		t.Errorf("a shop issued an identity: %v", err)
	}
	_, err := Found(hqDir, Profile{Name: "again"})
	wantError(t, err, "already belongs to a node")
	wantError(t, shop.Renew(must(hq.Grant(Subject{Name: "hq", ID: shop.ID(), Key: shop.Keys().Signing}, time.Now())).Certificate), "another node")
	wantError(t, shop.Renew(hq.Certificate().Leaf.Raw), "another key")
}

func TestUnreadableIdentity(t *testing.T) {
	dir := t.TempDir()
	must(Found(dir, Profile{Name: "hq"}))
	path := filepath.Join(dir, identityFile)
	good := string(must(os.ReadFile(path)))
	for text, want := range map[string]string{
		"":                 "damaged",
		"{}":               "damaged",
		good[:len(good)/2]: "damaged",
		strings.Replace(good, `"authority"`, `"other"`, 1):       "damaged",
		strings.Replace(good, `"version": 1`, `"version": 2`, 1): "upgrade Weir",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Load(dir)
		wantError(t, err, want)
	}
}

func TestToken(t *testing.T) {
	hq := must(Found(t.TempDir(), Profile{Name: "hq"}))
	want := Token{
		Overlay: hq.Overlay(), Issuer: hq.ID(), Expires: time.UnixMilli(1_800_000_000_000),
		Labels: map[string]string{"role": "shop"}, Addresses: []string{"hq.example.com:7400"},
	}
	text := must(hq.Mint(want))
	for _, copied := range []string{text, " " + text + "\r\n", `"` + text + `"`, "\ufeff" + text, text[:80] + "\n  " + text[80:]} {
		if got, err := ParseToken(copied); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", copied, got, err)
		}
	}
	for i := len(tokenPrefix); i < len(text)-1; i++ {
		other := "A"
		if text[i] == 'A' {
			other = "B"
		}
		for _, broken := range []string{text[:i], text[:i] + other + text[i+1:]} {
			_, err := ParseToken(broken)
			wantError(t, err, "cut short or mistyped")
		}
	}
	_, err := ParseToken("hq:7400")
	wantError(t, err, "not a join token")
	_, err = ParseToken("weir2_abc")
	wantError(t, err, "upgrade Weir")
	wantError(t, want.CheckExpiry(want.Expires.Add(time.Second)), "expired")
	if err := want.CheckExpiry(want.Expires); err != nil {
		t.Error(err)
	}
}

func TestSeal(t *testing.T) {
	hq := must(Found(t.TempDir(), Profile{Name: "hq"}))
	shop := must(hq.Issue(t.TempDir(), Profile{Name: "shop"}))
	out, in := must(hq.Pair(shop.Keys())), must(shop.Pair(hq.Keys()))
	sealed := out.Seal(nil, 1, []byte("rows"))
	if got := must(in.Open(1, sealed)); string(got) != "rows" || len(sealed) != 4+SealOverhead {
		t.Errorf("opened %q from %d bytes", got, len(sealed))
	}
	_, err := in.Open(2, sealed)
	wantError(t, err, "altered")
	for i := range sealed {
		altered := bytes.Clone(sealed)
		altered[i] ^= 1
		for _, broken := range [][]byte{altered, sealed[:i]} {
			_, err := in.Open(1, broken)
			wantError(t, err, "altered")
		}
	}
}

func TestNames(t *testing.T) {
	for _, name := range []string{"hq", "europe-west3", "shop.12", "São Paulo", "7"} {
		if err := CheckName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", "..", "a/b", `a\b`, "a,b", "a=b", " a", "a\x1b[2J", "\xff", strings.Repeat("n", 64)} {
		wantError(t, CheckName(name), "cannot name a node")
	}
}
