package catalog

import "time"

const (
	// maxIntroduction fits in an extension of a TLS certificate message.
	maxIntroduction = 60 << 10
	introduceFor    = 30 * 24 * time.Hour
)

// Introduction returns the records that a node may need before it accepts this one: it may still list this one's predecessor,
// or obey an authority that has revoked it. It is empty unless this node was restored, or has lately replaced the authority.
func (c *Catalog) Introduction(now time.Time) []byte {
	c.mu.RLock()
	defer c.mu.RUnlock()
	own, replacement := c.entries[key{kindMember, c.id.Name()}], c.entries[key{kind: kindAuthority}]
	member, _ := parseMember(own)
	if !member.Admin {
		return nil
	}
	// A replacement grows with the catalog, and some sites pay for each handshake.
	lately := replacement != nil && replacement.size() < maxIntroduction && now.Sub(time.Unix(int64(replacement.Version), 0)) < introduceFor
	if member.RestoredFrom.IsZero() && (!lately || replacement.author != c.id.ID()) {
		return nil
	}
	entries := []*entry{own}
	if site := c.entries[key{kindSite, c.id.Name() + "/" + c.id.ID()}]; site != nil {
		entries = append(entries, site)
	}
	if lately {
		entries = append(entries, c.entries[key{kind: kindRecovery}], replacement)
	}
	if records := encode(entries); len(records) <= maxIntroduction {
		return records
	}
	return nil
}

// Meet takes in another node's Introduction. Anyone may send one, so it checks only a few signatures.
func (c *Catalog) Meet(introduction []byte) {
	if entries, err := decode(introduction); err == nil && len(entries) <= 4 {
		_ = c.Merge(introduction) // the node is then refused as it would be without one
	}
}
