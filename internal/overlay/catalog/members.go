package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/overlay/identity"
)

const (
	kindMember     = "member"     // named after the node
	kindRevocation = "revocation" // named after the node's id
	kindTrust      = "trust"      // named after the node's id; it overrides what its token said
	kindSite       = "site"       // named name/id, and signed by that node

	// KindPins lets edge nodes read the rows of the query after which it is named. Like trust, it ends with the authority.
	KindPins = "pins"

	maxSite = 8 << 10
)

// Site is what a node decides for itself, and may change at any start.
type Site struct {
	Address      string            `json:"address,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	OutboundOnly bool              `json:"outbound_only,omitempty"`
	// Offers names the programs and registered code that the node has.
	Offers map[string]string `json:"offers,omitempty"`
}

// Member is what an admin has decided about a node, with the node's latest Site.
type Member struct {
	Name        string            `json:"-"`
	ID          string            `json:"id"`
	Keys        identity.Keys     `json:"keys"`
	Admin       bool              `json:"admin,omitempty"`
	Host        bool              `json:"host,omitempty"`
	FixedLabels map[string]string `json:"fixed_labels,omitempty"` // from its token
	Site        Site              `json:"site"`
	// RestoredFrom is when the backup was made from which it began, if it did.
	RestoredFrom time.Time `json:"restored_from,omitzero"`
	Revoked      bool      `json:"-"`
}

// Listed is false for a node that the catalog does not list yet, of which only the name is known.
func (m *Member) Listed() bool { return m.ID != "" }

// Current reports that the node is listed, and not revoked.
func (m *Member) Current() bool { return m.Listed() && !m.Revoked }

// Outbound reports that the node accepts no connections.
func (m *Member) Outbound() bool { return m.Site.OutboundOnly }

// Check says why the node is not current, if it is not.
func (m *Member) Check() error {
	switch {
	case !m.Listed():
		return fmt.Errorf("there is no node %q: `weir status` lists them", m.Name)
	case m.Revoked:
		return RevokedNode(m.Name)
	}
	return nil
}

// Labels returns the node's own labels, overridden by its token's.
func (m *Member) Labels() map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, m.Site.Labels)
	maps.Copy(labels, m.FixedLabels)
	return labels
}

// Admit records members.
func (c *Catalog) Admit(members ...Member) error {
	changes := make([]Change, len(members))
	for i, member := range members {
		if _, err := encodeSite(member.Site); err != nil {
			return err
		}
		value, err := json.Marshal(member)
		if err != nil {
			return err
		}
		changes[i] = Change{kindMember, member.Name, value}
	}
	return c.Put(changes...)
}

// Revoke shuts a node id out for good.
func (c *Catalog) Revoke(id string) error { return c.Put(Change{kindRevocation, id, []byte{}}) }

// Retire revokes a node id that has handed over all that it had, with what it left word of, and makes other changes with that.
func (c *Catalog) Retire(id string, word []byte, with ...Change) error {
	return c.Put(append(with, Change{kindRevocation, id, word})...)
}

// Retirement returns the word of a node id that was retired, or nil.
func (c *Catalog) Retirement(id string) []byte {
	if record, _ := c.Get(kindRevocation, id); len(record.Value) > 0 {
		return record.Value
	}
	return nil
}

// Retirements returns the words of all that were.
func (c *Catalog) Retirements() (words [][]byte) {
	for _, record := range c.List(kindRevocation) {
		if len(record.Value) > 0 {
			words = append(words, record.Value)
		}
	}
	return words
}

// SetTrust makes a node id a host or an edge node.
func (c *Catalog) SetTrust(id string, trust identity.Trust) error {
	return c.Put(Change{kindTrust, id, []byte(trust)})
}

// Revocation returns the signed record that revoked a node id, for Merge, or nil if there is none.
func (c *Catalog) Revocation(id string) []byte {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.entries[key{kindRevocation, id}]; e != nil {
		return encode([]*entry{e})
	}
	return nil
}

// SetSite records this node's own site. Any node may.
func (c *Catalog) SetSite(site Site) error {
	value, err := encodeSite(site)
	if err != nil {
		return err
	}
	return c.putOwn(kindSite, value)
}

func (c *Catalog) putOwn(kind string, value []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	e := newEntry(Change{kind, c.id.Name() + "/" + c.id.ID(), value}, 1, c.id.ID())
	if old := c.entries[e.key()]; old != nil {
		e.Version = old.Version + 1
	}
	e.signature = c.id.SignFor(identity.ForRecord, e.signed())
	return c.commit([]*entry{e})
}

func encodeSite(site Site) ([]byte, error) {
	value, err := json.Marshal(site)
	if err == nil && len(value) > maxSite {
		err = fmt.Errorf("a node's labels and address take %d bytes, and the most is %d", len(value), maxSite)
	}
	return value, err
}

// siteOwner returns the name of the node that a site record is about, if that node is its author.
func siteOwner(e *entry) string {
	if name, ok := strings.CutSuffix(e.Name, "/"+e.author); ok {
		return name
	}
	return ""
}

// lostWith returns the own records of a node whose name passes to another. Nobody could check them any more, so a catalog
// that kept them would never equal one that had not.
func (c *Catalog) lostWith(old, next *entry) (own []*entry) {
	if old == nil || old.Kind != kindMember {
		return nil
	}
	former, _ := parseMember(old)
	holder, _ := parseMember(next)
	for _, kind := range []string{kindSite, kindClaim} {
		if e := c.entries[key{kind, former.Name + "/" + former.ID}]; e != nil && holder.ID != former.ID {
			own = append(own, e)
		}
	}
	return own
}

// Member returns the holder of a name, which may be revoked.
func (c *Catalog) Member(name string) (Member, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.member(name)
}

// MembersSince returns the members that may have changed after a mark, and the present mark. Zero gives all.
func (c *Catalog) MembersSince(mark Mark) ([]Member, Mark) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	names := map[string]bool{}
	for _, e := range c.entries {
		switch {
		case e.mark <= mark:
		case e.Kind == kindMember:
			names[e.Name] = true
		case e.Kind == kindSite:
			names[siteOwner(e)] = true
		case e.Kind == kindRevocation || e.Kind == kindTrust: // rare, and they name an id
			for k := range c.entries {
				if k.kind == kindMember {
					names[k.name] = true
				}
			}
		}
	}
	var members []Member
	for name := range names {
		if member, ok := c.member(name); ok {
			members = append(members, member)
		}
	}
	for _, member := range c.dropped {
		if c.entries[key{kindMember, member.Name}] == nil && c.entries[key{kind: kindAuthority}].mark > mark {
			members = append(members, member)
		}
	}
	return members, c.mark
}

func (c *Catalog) member(name string) (Member, bool) {
	member, ok := parseMember(c.entries[key{kindMember, name}])
	if !ok {
		return Member{Name: name}, false
	}
	member.Revoked = c.entries[key{kindRevocation, member.ID}] != nil
	if e := c.entries[key{kindTrust, member.ID}]; e != nil {
		member.Host = identity.Trust(e.Value) == identity.Host
	}
	var site Site
	if e := c.entries[key{kindSite, name + "/" + member.ID}]; e != nil && json.Unmarshal(e.Value, &site) == nil {
		member.Site = site
	}
	return member, true
}

func parseMember(e *entry) (Member, bool) {
	var member Member
	if e == nil || json.Unmarshal(e.Value, &member) != nil {
		return Member{}, false
	}
	member.Name = e.Name
	if e.outranked() {
		member.Admin, member.Host = false, false
	}
	return member, true
}

// RevokedNode is the error for a member that was revoked.
func RevokedNode(name string) error { return fmt.Errorf("node %s was revoked", name) }
