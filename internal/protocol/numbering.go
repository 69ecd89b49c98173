package protocol

// Numbering counts the results that a source of a stateless query has made. By it, the sink passes over those that a
// restored source makes again.
type Numbering struct {
	// Origin names what the count is from. It changes with anything after which the same input could give other results,
	// and is 0 if they are not counted.
	Origin uint64 `json:"origin"`
	Rows   uint64 `json:"rows"`
	// Last is a hash of the last row, which shows whether the input was the same.
	Last uint64 `json:"last"`
	// Ahead is set in a cut while the source has yet to get back there.
	Ahead bool `json:"ahead,omitempty"`
}

func (n *Numbering) code(c codec) { c.uints(&n.Origin, &n.Rows, &n.Last) }
