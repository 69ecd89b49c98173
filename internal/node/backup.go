package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/overlay/backup"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// backupNote is the catalog's one record of backupKind. A backup is of no use once its authority is replaced.
type backupNote struct {
	Made time.Time `json:"made"`
	Term uint64    `json:"term"`
}

// Backup returns a file from which Config.Restore makes an admin. It holds the authority's private key.
func (n *Node) Backup(ctx context.Context) ([]byte, error) {
	if err := n.requireAdmin(); err != nil {
		return nil, err
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	b := &backup.Backup{
		Node: n.name, Made: time.Now().UTC(), Overlay: n.identity.Overlay(), Authority: n.identity.AuthoritySeed(), Records: n.catalog.Export(),
	}
	var err error
	if b.Tables, err = n.namedTables(ctx); err != nil {
		return nil, err
	}
	note, err := json.Marshal(backupNote{b.Made, n.catalog.Authority().Term})
	if err == nil {
		err = n.catalog.Put(catalog.Change{Kind: backupKind, Value: note})
	}
	if err != nil { // a failing disk is a good reason for a backup
		n.log.Warn("the status will not show this backup", "error", err)
	}
	return b.Encode(), nil
}

// namedTables returns the lookup tables of all queries. One of an earlier version is left out if it is gone.
func (n *Node) namedTables(ctx context.Context) (map[string][]byte, error) {
	tables := map[string][]byte{}
	for _, latest := range n.definitions().Queries() {
		for q := latest; q != nil; q = q.Previous {
			for _, table := range q.Definition.Tables {
				if table.Rows != nil || tables[table.Hash] != nil {
					continue
				}
				if rows, err := n.wholeTable(ctx, q.ID, table); err == nil {
					tables[table.Hash] = rows
				} else if q == latest {
					return nil, fmt.Errorf("the lookup table %s of %s is missing (%w): apply the query again, and then make the backup", table.Source.Name, q.Name, err)
				}
			}
		}
	}
	return tables, nil
}

// wholeTable fetches a table that another admin has read.
func (n *Node) wholeTable(ctx context.Context, queryID string, table plan.Table) ([]byte, error) {
	if n.tables.Check(table.Hash) != nil {
		in, err := n.awaitInstance(ctx, queryID)
		if err == nil {
			err = in.fetchTable(ctx, table, 0)
		}
		if err != nil {
			return nil, err
		}
	}
	file, err := n.tables.Read(table.Hash)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (n *Node) lastBackup() time.Time {
	var note backupNote
	if record, _ := n.catalog.Get(backupKind, ""); json.Unmarshal(record.Value, &note) != nil || note.Term != n.catalog.Authority().Term {
		return time.Time{}
	}
	return note.Made
}

func readBackup(path string) (*backup.Backup, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, &InputError{fmt.Errorf("--restore: %w", err)}
	}
	defer file.Close()
	b, err := backup.Read(file)
	if err != nil {
		return nil, &InputError{fmt.Errorf("--restore %s: %w", path, err)}
	}
	return b, nil
}

func (n *Node) restore(ctx context.Context, profile identity.Profile) (*identity.Identity, error) {
	c := n.config
	b, err := readBackup(c.Restore)
	if err != nil {
		return nil, err
	}
	tables, err := n.openTables()
	if err == nil {
		err = tables.Put(b.Tables)
	}
	if err != nil {
		return nil, err
	}
	profile.Name = cmp.Or(c.Name, b.Node)
	id, err := membership.Restore(ctx, c.Network, c.Dir, b, profile)
	if errors.Is(err, membership.ErrNameTaken) {
		return nil, &InputError{err}
	} else if err == nil {
		c.Log.Info("restored the authority and the catalog", "node", id.Name(), "made_by", b.Node, "made_at", b.Made)
	}
	return id, err
}

// checkRestored lets a service start again with the flags that restored it, and refuses any other folder that has a node.
func (n *Node) checkRestored() error {
	b, err := readBackup(n.config.Restore)
	if self, _ := n.catalog.Member(n.name); err == nil && self.RestoredFrom.Equal(b.Made) {
		return nil
	}
	return &InputError{fmt.Errorf("%s is in use: it already belongs to the node %s. Leave out --restore to start that node, or restore into an empty --data folder",
		n.config.Dir, n.name)}
}
