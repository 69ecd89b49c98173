package catalog

import "fmt"

// kindClaim is named and signed as a site is.
const kindClaim = "claim"

// ownLimit returns the size of the largest value of a kind that each node writes for itself, or 0 for any other kind.
func ownLimit(kind string) int {
	switch kind {
	case kindSite:
		return maxSite
	case kindClaim:
		return 256 << 10
	}
	return 0
}

// Claim is what a node says that it has taken over. Its reader decides whether the node may.
type Claim struct {
	Node  string
	Value []byte
}

// SetClaim replaces this node's claim.
func (c *Catalog) SetClaim(value []byte) error {
	if limit := ownLimit(kindClaim); len(value) > limit {
		return fmt.Errorf("a node's claim takes %d bytes, and the most is %d", len(value), limit)
	}
	return c.putOwn(kindClaim, value)
}

// Claims returns those of the nodes that hold their names.
func (c *Catalog) Claims() (claims []Claim) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, e := range c.entries {
		if e.Kind != kindClaim {
			continue
		}
		if m, _ := c.member(siteOwner(e)); m.ID == e.author {
			claims = append(claims, Claim{m.Name, e.Value})
		}
	}
	return claims
}
