package protocol

import "cmp"

// Term is one node's time as a query's home. The first is the zero Term, and each new home has a greater one.
type Term struct {
	Number int64 `json:"number"`
	// Node is the home's identity. It decides between two nodes that take over at once.
	Node string `json:"node"`
}

// Compare orders terms.
func (t Term) Compare(other Term) int {
	return cmp.Or(cmp.Compare(t.Number, other.Number), cmp.Compare(t.Node, other.Node))
}
