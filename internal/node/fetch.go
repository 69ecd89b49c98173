package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
)

// A lookup table travels on a link of its own, which shares the uplink with results at its query's weight.
const (
	tablePiece = 64 << 10
	// piecePatience is how long a piece may take. It doubles with each round that fails, for a thin link.
	piecePatience = 3 * time.Second
	// peersAsked is how many nodes are tried in one round, beside the admins.
	peersAsked = 4
)

// fetchTable asks one node after another for what is missing of a table.
func (in *instance) fetchTable(ctx context.Context, table plan.Table, failures int) error {
	var first error
	for _, name := range in.holdersOf(table.Hash) {
		err := in.node.tables.Fetch(ctx, table.Hash, func(offset int64, to io.Writer) error {
			return in.fetchFrom(ctx, name, table, offset, to, piecePatience<<min(failures, 5))
		})
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, errors.New("no node that may have it can be reached"))
}

// holdersOf returns the nodes to ask for a table: the admins, one of which read it, and some that run the same join.
func (in *instance) holdersOf(hash string) []string {
	var admins, peers []string
	members := slices.Clone(in.node.members.Members())
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	for _, m := range members {
		switch {
		case m.Name == in.node.name || m.State != membership.Alive:
		case m.Admin:
			admins = append(admins, m.Name)
		case len(peers) < peersAsked && in.mayJoin(m, hash):
			peers = append(peers, m.Name)
		}
	}
	return append(admins, peers...)
}

func (in *instance) fetchFrom(ctx context.Context, name string, table plan.Table, offset int64, to io.Writer, patience time.Duration) error {
	n := in.node
	conn := n.tasks.Links.Dial(name, in.query.LinkOptions(1))
	defer conn.Close("it has what it asked for, or has given up")
	if err := n.tasks.SendHello(ctx, conn, protocol.Hello{Table: &protocol.TableRequest{Query: in.Record.ID, Hash: table.Hash, Offset: offset}}); err != nil {
		return err
	}
	for offset < table.Size {
		waiting, cancel := context.WithTimeout(ctx, patience)
		piece, err := conn.Receive(waiting)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s sent nothing for %s", name, patience)
		} else if err != nil {
			return err
		}
		if piece, err = n.tasks.Packer.Unpack(piece); err != nil {
			return err
		} else if len(piece) != int(min(tablePiece, table.Size-offset)) {
			return fmt.Errorf("%s sent something else than the table", name)
		}
		if _, err := to.Write(piece); err != nil {
			return err
		}
		offset += int64(len(piece))
	}
	return nil
}

// serveTable sends a table to a node that may run its join.
func (n *Node) serveTable(conn *link.Conn, request protocol.TableRequest) error {
	in, _ := n.instance(request.Query)
	if in == nil {
		return errors.New("it does not have the query's definition")
	}
	table, named := in.tableOf(request.Hash)
	if !named || request.Offset < 0 {
		return errors.New("its version of the query has another table")
	}
	return in.serve(func() error {
		defer n.consumers.remove(conn)
		err := n.consumers.add(conn, func() error {
			if m, _ := n.members.Member(conn.Peer()); !in.mayJoin(m, request.Hash) {
				return fmt.Errorf("%s does not run the join", conn.Peer())
			}
			return nil
		})
		if err != nil {
			return err
		}
		conn.Configure(in.query.LinkOptions(1))
		if err := in.sendTable(conn, table, request.Offset); err != nil {
			return err
		}
		_, err = conn.Receive(in.ctx) // closing would drop what is on its way
		return err
	})
}

func (in *instance) sendTable(conn *link.Conn, table plan.Table, offset int64) error {
	n := in.node
	file, err := n.tables.Read(table.Hash)
	if err != nil {
		return err
	}
	defer file.Close()
	for piece := make([]byte, tablePiece); offset < table.Size; offset += tablePiece {
		piece = piece[:min(tablePiece, table.Size-offset)]
		if _, err := file.ReadAt(piece, offset); err != nil {
			return cmp.Or(n.tables.Check(table.Hash), err)
		}
		if err := conn.Send(in.ctx, n.tasks.Pack(piece)); err != nil {
			return err
		}
	}
	// The peer checks what it got. This keeps a damaged copy from being sent again.
	return n.tables.Check(table.Hash)
}

func hasTable(tables []*operator.Table, hash string) bool {
	return slices.ContainsFunc(tables, func(t *operator.Table) bool { return t.Hash == hash })
}

// mayJoin reports whether the definition lets a node have a table: it reads rows that are joined with it, or may be sent them.
func (in *instance) mayJoin(m membership.Member, hash string) bool {
	if m.Admin {
		return true
	} else if m.State == membership.Left || !in.Plan.Options.Within.Matches(m.Name, m.Labels) {
		return false
	}
	atRoot := hasTable(in.Plan.RootTables(), hash)
	for i := range in.Plan.Inputs {
		if deploy.ReadsOn(in.Plan, i, m) && (hasTable(in.Plan.EdgeTables(i), hash) || atRoot && (in.Plan.PerNode || in.Record.Local())) {
			return true
		}
	}
	return m.Host && !in.Record.Local() || atRoot && (in.isHome(m.Name) || in.pinnedOn(m.ID))
}
