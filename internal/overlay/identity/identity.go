// Package identity holds a node's keys and certificate, and on admin nodes the overlay's authority (its CA key).
//
// An overlay is named by its first authority's Ed25519 public key. The authority signs certificates, join tokens and
// catalog records. A node has one secret seed, from which its signing key and its X25519 key follow.
// An Identity is safe for concurrent use.
package identity

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"
)

// ErrNotAdmin is returned for what only an admin node may do.
var ErrNotAdmin = errors.New("this is not an admin node: ask the founder, or a node that joined with `weir token --admin`")

// Trust is how far a node is trusted.
type Trust string

// The degrees of trust.
const (
	Edge  Trust = "edge"  // gets other sites' rows only where an admin names it
	Host  Trust = "host"  // may be given any query's tasks
	Admin Trust = "admin" // a host that holds the authority
)

// Profile describes a node.
type Profile struct {
	Name         string
	Labels       map[string]string
	Admin, Host  bool
	OutboundOnly bool
	Address      string            // advertised
	Offers       map[string]string // the programs and registered code that the node has at this start
}

// Keys are the public halves of a node's keys.
type Keys struct {
	Signing  ed25519.PublicKey `json:"signing"`
	Exchange []byte            `json:"exchange"`
}

// Identity is one node's credentials.
type Identity struct {
	dir         string
	seed        []byte
	signing     ed25519.PrivateKey
	exchange    *ecdh.PrivateKey
	overlay     ed25519.PublicKey
	obeyed      atomic.Pointer[ed25519.PublicKey]
	held        atomic.Pointer[Key] // nil unless it is or was an admin
	saving      sync.Mutex
	subject     Subject
	certificate atomic.Pointer[tls.Certificate]
}

// Found starts a new overlay, and saves its first admin in dir.
func Found(dir string, p Profile) (*Identity, error) {
	authority := NewKey()
	founder := &Identity{overlay: authority.Public()}
	founder.held.Store(&authority)
	founder.Obey(founder.overlay)
	p.Admin = true
	return founder.issue(dir, p, true)
}

// Issue provisions a node directly, and saves it in dir without waiting for the disk.
func (id *Identity) Issue(dir string, p Profile) (*Identity, error) { return id.issue(dir, p, false) }

func (id *Identity) issue(dir string, p Profile, durable bool) (*Identity, error) {
	if err := refuseOccupied(dir); err != nil {
		return nil, err
	}
	node := fromSeed(dir, newSeed())
	grant, err := id.Grant(Subject{Name: p.Name, ID: NewID(), Admin: p.Admin, Key: node.Keys().Signing}, time.Now())
	if err != nil {
		return nil, err
	}
	if err := node.adopt(grant); err != nil {
		return nil, err
	}
	return node, node.save(grant, durable)
}

func newSeed() []byte {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return seed
}

// NewID returns an id that no other node has had.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

func fromSeed(dir string, seed []byte) *Identity {
	exchange, err := ecdh.X25519().NewPrivateKey(digest("exchange key", seed))
	if err != nil {
		panic(err) // any 32 bytes are a key
	}
	return &Identity{dir: dir, seed: seed, signing: ed25519.NewKeyFromSeed(digest("signing key", seed)), exchange: exchange}
}

// Name is the node's name, which another node may take once this one is revoked.
func (id *Identity) Name() string { return id.subject.Name }

// ID is the node's id, which is never reused.
func (id *Identity) ID() string { return id.subject.ID }

// Admin reports whether the node holds the authority.
func (id *Identity) Admin() bool { return id.authority() != nil }

// Overlay is the first authority's public key.
func (id *Identity) Overlay() ed25519.PublicKey { return id.overlay }

// Keys returns the node's public keys.
func (id *Identity) Keys() Keys {
	return Keys{Signing: id.signing.Public().(ed25519.PublicKey), Exchange: id.exchange.PublicKey().Bytes()}
}

// Purpose keeps a signature made for one use from passing for another.
type Purpose string

// The uses of a signature.
const (
	ForData      Purpose = "data"
	ForRecord    Purpose = "record"
	ForJoin      Purpose = "join"
	ForDismissal Purpose = "dismissal"
	forToken     Purpose = "token"
)

// Sign signs data with the node's key.
func (id *Identity) Sign(data []byte) []byte { return id.SignFor(ForData, data) }

// SignFor signs data with the node's key, for one purpose.
func (id *Identity) SignFor(purpose Purpose, data []byte) []byte {
	return ed25519.Sign(id.signing, digest(purpose, data))
}

// Endorse signs data with the authority's key.
func (id *Identity) Endorse(purpose Purpose, data []byte) ([]byte, error) {
	authority := id.authority()
	if authority == nil {
		return nil, ErrNotAdmin
	}
	return authority.Sign(purpose, data), nil
}

// Verify reports whether the holder of key signed data for that purpose.
func Verify(key ed25519.PublicKey, purpose Purpose, data, signature []byte) bool {
	return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, digest(purpose, data), signature)
}

func digest(purpose Purpose, data []byte) []byte {
	hash := sha256.New()
	hash.Write([]byte("weir 1 " + purpose + "\x00"))
	hash.Write(data)
	return hash.Sum(nil)
}

// CheckName refuses a name that would be ambiguous in a selector, or unsafe in a path or on a terminal.
func CheckName(name string) error {
	unsafe := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(`/\,=`, r) }
	if name == "" || len(name) > 63 || name == "." || name == ".." || name != strings.TrimSpace(name) ||
		!utf8.ValidString(name) || strings.ContainsFunc(name, unsafe) {
		return fmt.Errorf(`%q cannot name a node: use 1 to 63 bytes of printable text without / \ , or =, such as shop-12`, name)
	}
	return nil
}
