package node_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
)

func TestABackupHoldsTablesThatAnotherAdminRead(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", func(c *node.Config) {
		var err error
		c.Labels = nil
		c.Join, err = o.nodes["hq"].Token(time.Hour, identity.Admin, nil)
		o.check(err)
	})
	o.setPrice(10)
	o.log("a", 1)
	o.apply(priced)
	var file []byte
	o.await("a backup with the query", func() bool {
		listed, err := o.nodes["b"].List()
		if o.check(err); len(listed) < 3 {
			return false
		}
		file, err = o.nodes["b"].Backup(t.Context())
		return err == nil
	})
	for _, name := range []string{"hq", "a", "b"} {
		o.crash(name)
	}

	config := o.configs["hq"]
	config.Dir, config.Name, config.Restore = t.TempDir(), "c", filepath.Join(o.files, "backup")
	config.Listen = o.net.Address("c")
	o.check(os.WriteFile(config.Restore, file, 0o600))
	o.configs["c"] = config
	o.start("c")
	if tables := o.tablesOn("c"); len(tables) != 1 {
		t.Errorf("the restored admin has the tables %v", tables)
	}
}
