package node

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/spec"
)

// The kinds of record that nodes keep in the catalog, besides definitions.
const (
	drainKind = "drain"
	// countsKind is named by a revoked node's identity, and has what it had counted, by query id.
	countsKind = "counts"
)

func (n *Node) definitions() deploy.Definitions { return deploy.Decode(n.catalog.List(deploy.Kind)) }

func (n *Node) appliedQuery(name string) (*deploy.Query, error) {
	all := n.definitions()
	if d := all[deploy.Key(name)]; d != nil && d.Query != nil {
		return d.Query, nil
	}
	return nil, &InputError{fmt.Errorf("there is no query %s%s", name, spec.Hint(name, all.Names("query")))}
}

func newQueryID() string { return strings.ToLower(rand.Text()[:16]) }

func sameJSON[T spec.Source | spec.Sink](a, b *T) bool {
	left, _ := json.Marshal(a)
	right, _ := json.Marshal(b)
	return bytes.Equal(left, right)
}

func (n *Node) drained(name string) bool {
	_, found := n.catalog.Get(drainKind, name)
	return found
}

// orphaned reports whether a query's home has been revoked.
func (n *Node) orphaned(r *deploy.Query) bool { return r.OrphanedBy(n.members.Member(r.Home)) }
