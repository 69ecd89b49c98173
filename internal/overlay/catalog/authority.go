package catalog

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/overlay/identity"
)

const (
	// kindRecovery has the recovery key's public half. The first authority signs it, and a catalog keeps the first that it sees.
	kindRecovery = "recovery"
	// kindAuthority has the new authority's public key, and then the tag of each record that it signed again. The recovery key signs it.
	kindAuthority = "authority"

	tagSize = 16
)

// These are refusals, after which nothing has changed.
var (
	ErrHasRecoveryKey = errors.New("the overlay has a recovery key already, and it is made only once")
	ErrNoRecoveryKey  = errors.New("this node knows of no recovery key: an admin makes one with `weir authority recovery-key`")
	ErrWrongKey       = errors.New("that is not this overlay's recovery key")
)

// endorsed reports whether it is for the authority of the day to sign the entry.
func (e *entry) endorsed() bool {
	return ownLimit(e.Kind) == 0 && e.Kind != kindRecovery && e.Kind != kindAuthority
}

// outranked is true of a former authority's entry. It stands in until the new one's comes, so that no query stops
// meanwhile, and is not passed on.
func (e *entry) outranked() bool { return e.Version == 0 }

func (e *entry) tag() string {
	sum := sha256.Sum256([]byte(e.Kind + "\x00" + e.Name))
	return string(sum[:tagSize])
}

// Authority is what a catalog knows of who may sign it.
type Authority struct {
	Recoverable bool
	// Term is zero for the first authority, and rises with each replacement.
	Term uint64
	// Whole is set once none of a former authority's records is left.
	Whole bool
}

// Authority describes the present authority.
func (c *Catalog) Authority() Authority {
	c.mu.RLock()
	defer c.mu.RUnlock()
	a := Authority{Recoverable: c.entries[key{kind: kindRecovery}] != nil, Whole: true}
	if e := c.entries[key{kind: kindAuthority}]; e != nil {
		a.Term, a.Whole = e.Version, !slices.ContainsFunc(c.all(), (*entry).outranked)
	}
	return a
}

// obey tells the identity which authority the catalog names.
func (c *Catalog) obey() {
	if e := c.entries[key{kind: kindAuthority}]; e != nil {
		c.id.Obey(e.Value[:ed25519.PublicKeySize])
	} else {
		c.id.Obey(c.id.Overlay())
	}
}

// NewRecoveryKey makes the overlay's recovery key, and keeps only its public half.
func (c *Catalog) NewRecoveryKey() (_ identity.Key, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.entries[key{kind: kindRecovery}] != nil {
		return nil, ErrHasRecoveryKey
	}
	recovery := identity.NewKey()
	e := newEntry(Change{Kind: kindRecovery, Value: recovery.Public()}, 1, c.id.ID())
	if e.signature, err = c.id.Endorse(identity.ForRecord, e.signed()); err != nil {
		return nil, err
	}
	return recovery, c.commit([]*entry{e})
}

// ReplaceAuthority makes this node the only admin, under a new authority that signs this catalog's records again.
// Every other member becomes an edge node, since the old authority may have made hosts for a thief. It may also have revoked
// this node, which is undone. Each of edits gives a record another value, or leaves it out.
func (c *Catalog) ReplaceAuthority(recovery identity.Key, now time.Time, edits ...Change) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	switch known := c.entries[key{kind: kindRecovery}]; {
	case known == nil:
		return ErrNoRecoveryKey
	case !recovery.Public().Equal(ed25519.PublicKey(known.Value)):
		return ErrWrongKey
	}
	authority := identity.NewKey()
	var signed []*entry
	value := []byte(authority.Public())
	edited := map[key][]byte{{kindRevocation, c.id.ID()}: nil}
	for _, edit := range edits {
		edited[key{edit.Kind, edit.Name}] = edit.Value
	}
	for _, old := range c.all() {
		edit, isEdited := edited[old.key()]
		if !old.endorsed() || old.Kind == kindTrust || old.Kind == KindPins || isEdited && edit == nil {
			continue
		}
		e := &entry{Record: Record{old.Kind, old.Name, old.Value, 1}, author: c.id.ID(), deleted: old.deleted}
		if isEdited {
			e.Value = edit
		}
		if e.Kind == kindMember {
			member, _ := parseMember(old)
			if member.Admin, member.Host = e.Name == c.id.Name(), false; member.Admin {
				member.ID, member.Keys = c.id.ID(), c.id.Keys()
			}
			e.Value, _ = json.Marshal(member) // it holds only text and bytes
		}
		e.signature = authority.Sign(identity.ForRecord, e.signed())
		signed, value = append(signed, e), append(value, e.tag()...)
	}
	// The time orders two replacements that have not heard of each other.
	term := max(cmp.Or(c.entries[key{kind: kindAuthority}], &entry{}).Version+1, uint64(max(0, now.Unix())))
	replacement := newEntry(Change{Kind: kindAuthority, Value: value}, term, c.id.ID())
	replacement.signature = recovery.Sign(identity.ForRecord, replacement.signed())

	next := append(c.under(replacement), signed...)
	err := c.id.Assume(authority, now)
	if err == nil {
		err = c.journal.rewrite(next, true)
	}
	if err != nil {
		return fmt.Errorf("the authority was not replaced, so try again: %w", err)
	}
	c.reset(next)
	return nil
}

// Readmission is the edit by which ReplaceAuthority undoes the revocation of a node id.
func Readmission(id string) Change { return Change{Kind: kindRevocation, Name: id} }

// mergeAuthority takes in a record that is about the authority itself. The caller holds c.writing.
func (c *Catalog) mergeAuthority(e *entry) error {
	recovery, signedBy := c.entries[key{kind: kindRecovery}], func(signer []byte) bool {
		return e.Name == "" && len(e.Value) >= ed25519.PublicKeySize && identity.Verify(signer, identity.ForRecord, e.signed(), e.signature)
	}
	var next []*entry
	switch {
	case !e.beats(c.entries[e.key()]):
		return nil
	case e.Kind == kindRecovery && recovery == nil && !e.outranked() && signedBy(c.id.Overlay()):
		next = append(c.all(), e)
	case e.Kind == kindAuthority && recovery != nil && signedBy(recovery.Value):
		next = c.under(e)
	default:
		return forged(e)
	}
	defer c.reset(next)
	return c.journal.rewrite(next, true)
}

// under returns the entries that outlast a replacement of the authority, with it. Those that it did not sign again are gone.
func (c *Catalog) under(replacement *entry) []*entry {
	kept := map[string]bool{}
	for tag := range slices.Chunk(replacement.Value[ed25519.PublicKeySize:], tagSize) {
		kept[string(tag)] = true
	}
	next := []*entry{replacement}
	for _, e := range c.entries {
		if e.endorsed() && kept[e.tag()] {
			outranked := *e
			outranked.Version = 0
			next = append(next, &outranked)
		} else if ownLimit(e.Kind) > 0 || e.Kind == kindRecovery {
			next = append(next, e)
		}
	}
	return next
}

// reset shows other entries in place of all that there are. The caller holds c.writing.
func (c *Catalog) reset(entries []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.entries
	c.entries, c.digest, c.clock = map[key]*entry{}, 0, 0
	c.installLocked(entries)
	for k, e := range before {
		if k.kind == kindMember && c.entries[k] == nil {
			member, _ := parseMember(e)
			member.Admin, member.Host, member.Revoked = false, false, true
			c.dropped = append(c.dropped, member)
		}
	}
	c.obey()
}
