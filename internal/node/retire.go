package node

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/reporting"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/wake"
)

// A node is retired in three steps, each of which is stored and safe to do again:
//
//  1. An admin records that it is to leave, which also drains it.
//  2. The node ends its sources, and waits until no query needs anything of it (leave.go).
//  3. It asks any admin to revoke it. The revocation says that it was retired, so no home counts a loss.

// Retire has a node deliver all that it has, and leave. It returns once that has begun, and the status says how it goes.
func (n *Node) Retire(name string) error {
	if err := n.checkMember(name); err != nil {
		return err
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	m, _ := n.members.Member(name)
	if n.retiring(name) || n.wasRetired(m.ID) {
		return nil
	}
	unshared, err := apply.Unshare(n.definitions(), name, n.members.Members())
	if err != nil {
		return err
	}
	if err := n.checkRetirable(m, unshared); err != nil {
		return &InputError{err}
	}
	return n.catalog.Put(append(unshared, catalog.Change{Kind: retireKind, Name: m.ID, Value: []byte("1")})...)
}

func (n *Node) checkRetirable(m membership.Member, unshared []catalog.Change) error {
	var homed, shared []string
	for _, q := range n.definitions().Queries() {
		leaves := slices.ContainsFunc(unshared, func(c catalog.Change) bool { return c.Name == deploy.Key(q.Name) })
		if q.Home == m.Name && !q.OrphanedBy(m, true) {
			homed = append(homed, q.Name)
		} else if p := q.Producer; p != nil && p.Home == m.Name && !p.Lost && !leaves {
			shared = append(shared, q.Name)
		}
	}
	anotherAdmin := slices.ContainsFunc(n.members.Members(), func(other membership.Member) bool {
		return other.Admin && other.Name != m.Name && other.State != membership.Left && !n.retiring(other.Name)
	})
	switch {
	case m.State == membership.Left:
		return fmt.Errorf("%s was revoked", m.Name)
	case m.Admin && !anotherAdmin:
		return fmt.Errorf("%s is the only admin: first join another node with weir token --admin", m.Name)
	case len(homed) > 0:
		return fmt.Errorf("%s is the home of %s: first put each sink on another node with weir apply --replace, or run weir rm", m.Name, strings.Join(homed, ", "))
	case len(shared) > 0:
		return fmt.Errorf("%s keeps the shared work of %s, which has no cut-over to leave at: run weir revoke, and it goes on elsewhere with what the sources and replicas hold", m.Name, strings.Join(shared, ", "))
	case m.Name == n.name:
		return errors.New("a node cannot retire itself: ask another admin node")
	}
	return nil
}

// retirementOf returns nil for a node that has not been asked to retire.
func (n *Node) retirementOf(name string, reports map[string]reporting.Report) *status.Retirement {
	m, _ := n.members.Member(name)
	switch report := reports[name]; {
	case n.wasRetired(m.ID):
		return &status.Retirement{Done: true, WaitingFor: []string{}}
	case !n.retiring(name):
		return nil
	case m.State != membership.Alive:
		return &status.Retirement{WaitingFor: []string{name + " to be reached"}}
	case report.Stale:
		return &status.Retirement{WaitingFor: []string{name + " to answer"}}
	case len(report.Retiring) == 0:
		return &status.Retirement{WaitingFor: []string{name + " to begin handing over"}}
	default:
		return &status.Retirement{WaitingFor: report.Retiring}
	}
}

// leaveRequest is a node's word that no query needs anything of it.
type leaveRequest struct {
	// Definitions is the digest of those for which that holds.
	Definitions []byte `json:"definitions"`
	// Latest is the greatest event time that it has read of each source, by key. Its revocation keeps this.
	Latest map[string]int64 `json:"latest"`
	Report reporting.Report `json:"report"`
}

func (n *Node) digestDefinitions() []byte {
	digest := sha256.New()
	for _, record := range n.catalog.List(deploy.Kind) {
		digest.Write(record.Value)
	}
	return digest.Sum(nil)
}

// letLeave revokes a node that has handed over. One change to the catalog does it all.
func (n *Node) letLeave(ctx context.Context, from string, request leaveRequest) (struct{}, error) {
	if !wake.Wait(ctx, n.recovered, wake.Never) {
		return struct{}{}, ctx.Err()
	}
	reports := n.gather(ctx, reportRequest{})
	reports[from] = request.Report
	n.applying.Lock()
	defer n.applying.Unlock()
	if !n.retiring(from) || !slices.Equal(request.Definitions, n.digestDefinitions()) {
		return struct{}{}, errors.New("the catalog has changed meanwhile")
	}
	m, _ := n.members.Member(from)
	counts, countErr := n.finalCounts(from, reports)
	changes, changeErr := apply.Revoke(n.definitions(), from, status.Document{}, time.Now()) // it has reached every cut-over
	word, err := json.Marshal(request.Latest)
	if err := errors.Join(countErr, changeErr, err); err != nil {
		return struct{}{}, err
	}
	ended := []catalog.Change{{Kind: retireKind, Name: m.ID}, {Kind: drainKind, Name: from}}
	return struct{}{}, n.members.Retire(m.ID, word, slices.Concat(counts, changes, ended)...)
}

// retiredUpTo returns the event time up to which retired nodes have fed the query. A later version lacks those rows.
func (in *instance) retiredUpTo() int64 {
	upTo := batch.MinTime
	for _, word := range in.node.catalog.Retirements() {
		var latest map[string]int64
		_ = json.Unmarshal(word, &latest) // an admin has encoded it
		for _, input := range in.Plan.Inputs {
			if at, read := latest[deploy.Key(input.Source.Name)]; read {
				upTo = max(upTo, at)
			}
		}
	}
	return upTo
}
