package identity

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"strings"
	"time"
)

const recoveryPrefix = "weir-recovery1_"

// Key is a private key that is no node's own: an authority's, or the recovery key.
type Key ed25519.PrivateKey

// NewKey makes a key.
func NewKey() Key { return KeyOf(newSeed()) }

// KeyOf returns the key that follows from a seed of ed25519.SeedSize bytes.
func KeyOf(seed []byte) Key { return Key(ed25519.NewKeyFromSeed(seed)) }

// Public returns the public half.
func (k Key) Public() ed25519.PublicKey { return ed25519.PrivateKey(k).Public().(ed25519.PublicKey) }

// Sign signs data for one purpose.
func (k Key) Sign(purpose Purpose, data []byte) []byte {
	return ed25519.Sign(ed25519.PrivateKey(k), digest(purpose, data))
}

func (k Key) seed() []byte { return ed25519.PrivateKey(k).Seed() }

// RecoveryText returns the key as one line.
func (k Key) RecoveryText() string {
	return recoveryPrefix + base64.RawURLEncoding.EncodeToString(k.seed())
}

// ParseRecoveryKey reverses RecoveryText. Its error never quotes the text.
func ParseRecoveryKey(text string) (Key, error) {
	encoded, ok := strings.CutPrefix(uncopy(text), recoveryPrefix)
	seed, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || len(seed) != ed25519.SeedSize {
		return nil, errors.New("that is not a whole recovery key, which is one line that starts with " + recoveryPrefix)
	}
	return KeyOf(seed), nil
}

// uncopy removes the quotes, spaces and line breaks that copying adds.
func uncopy(text string) string {
	return strings.Trim(strings.Join(strings.Fields(text), ""), "\ufeff\"'")
}

// Authority is the public key of the authority that the node obeys now.
func (id *Identity) Authority() ed25519.PublicKey { return *id.obeyed.Load() }

// Obey takes the catalog's word for the authority. A node that holds another's key is no longer an admin.
func (id *Identity) Obey(authority ed25519.PublicKey) { id.obeyed.Store(&authority) }

// Assume saves a new authority's key, and an admin's certificate from it. The node is an admin once it obeys that authority.
func (id *Identity) Assume(authority Key, now time.Time) error {
	grant, err := id.grantBy(authority, Subject{Name: id.Name(), ID: id.ID(), Admin: true, Key: id.Keys().Signing}, now)
	if err != nil {
		return err
	}
	id.saving.Lock()
	defer id.saving.Unlock()
	if err := id.present(grant); err != nil {
		return err
	}
	id.held.Store(&authority)
	return nil
}

// AuthoritySeed returns the secret behind the authority's key, for a backup. It is nil if the node is not an admin.
func (id *Identity) AuthoritySeed() []byte {
	if authority := id.authority(); authority != nil {
		return authority.seed()
	}
	return nil
}

// authority returns the authority's private key, or nil if the node is not an admin.
func (id *Identity) authority() Key {
	if held := id.held.Load(); held != nil && held.Public().Equal(id.Authority()) {
		return *held
	}
	return nil
}
