package identity

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const tokenPrefix = "weir1_"

// Token lets nodes join until it expires. Admins keep no list of tokens: the authority's signature is the proof.
type Token struct {
	Overlay   ed25519.PublicKey // its authority's key, when the token was made
	Issuer    string            // a node id
	Expires   time.Time
	Admin     bool
	Host      bool
	Labels    map[string]string
	Addresses []string // of admin nodes
}

// Mint signs a token, and returns it as one line. It fills in Overlay and Issuer.
func (id *Identity) Mint(t Token) (string, error) {
	var w wire.Writer
	w.Bytes(id.Authority())
	w.Text(id.ID())
	w.Int(t.Expires.UnixMilli())
	w.Bool(t.Admin)
	w.Count(len(t.Labels))
	for _, key := range slices.Sorted(maps.Keys(t.Labels)) {
		w.Text(key)
		w.Text(t.Labels[key])
	}
	w.Count(len(t.Addresses))
	for _, address := range t.Addresses {
		w.Text(address)
	}
	w.Bool(t.Host)
	signature, err := id.Endorse(forToken, w.Data)
	if err != nil {
		return "", err
	}
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(append(w.Data, signature...)), nil
}

// ParseToken reads a token, and checks it against the overlay that it names. It forgives the quotes, spaces and
// line breaks that copying adds. Its errors never quote the token.
func ParseToken(text string) (Token, error) {
	text = uncopy(text)
	encoded, ok := strings.CutPrefix(text, tokenPrefix)
	if !ok {
		var version int
		if _, err := fmt.Sscanf(text, "weir%d", &version); err == nil && version > 1 {
			return Token{}, fmt.Errorf("the join token has format %d, and this Weir reads 1: upgrade Weir", version)
		}
		return Token{}, fmt.Errorf("that is not a join token, which starts with %s: get one with `weir token` on an admin node", tokenPrefix)
	}
	errDamaged := errors.New("the join token is cut short or mistyped: copy the whole line that `weir token` prints")
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || len(data) < ed25519.SignatureSize {
		return Token{}, errDamaged
	}
	body, signature := data[:len(data)-ed25519.SignatureSize], data[len(data)-ed25519.SignatureSize:]
	r := wire.Reader{Data: body}
	t := Token{Overlay: r.Bytes(), Issuer: r.Text(), Expires: time.UnixMilli(r.Int()), Admin: r.Bool(), Labels: map[string]string{}}
	for range r.Count() {
		key := r.Text()
		t.Labels[key] = r.Text()
	}
	for range r.Count() {
		t.Addresses = append(t.Addresses, r.Text())
	}
	t.Host = len(r.Data) > 0 && r.Bool() // the first release's tokens end before it
	if r.Err() != nil || !Verify(t.Overlay, forToken, body, signature) {
		return Token{}, errDamaged
	}
	return t, nil
}

// CheckExpiry fails once the token is too old.
func (t Token) CheckExpiry(now time.Time) error {
	if now.After(t.Expires) {
		return fmt.Errorf("the join token expired at %s: get a new one with `weir token`", t.Expires.UTC().Format(time.RFC3339))
	}
	return nil
}
