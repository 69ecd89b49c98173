package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/connector/connectortest"
)

func TestAdminIsRestoredFromABackup(t *testing.T) {
	t.Parallel()
	r := newTerminal(t, t.TempDir())
	start := func(dir, more string) *process {
		p := &process{terminal: r, name: dir}
		p.flags = fmt.Sprintf("--allow-path files --listen %s --http %s", connectortest.FreeAddress(t), connectortest.FreeAddress(t))
		p.start(more)
		t.Cleanup(func() {
			if p.cmd.ProcessState == nil {
				p.kill()
			}
		})
		r.until(func() error { _, err := r.run("weir status --data " + dir); return err })
		return p
	}
	fails := func(exit int, want, command string) {
		t.Helper()
		if got := r.mustRun(command + ` 2>&1 && echo exit 0 || echo exit $?`); !strings.Contains(got, want) || !strings.HasSuffix(got, fmt.Sprintf("exit %d\n", exit)) {
			t.Errorf("%s printed %q, want %q and exit %d", command, got, want, exit)
		}
	}
	declare := func(dir, name string) {
		r.mustRun(fmt.Sprintf(`echo "CREATE SINK %s WITH (connector = 'file', path = '%[1]s.out', format = 'json', node = 'hq');" > s.sql && weir apply --data %s s.sql`, name, dir))
	}
	r.mustRun("mkdir files")
	hq := start("old", "--name hq")
	declare("old", "saved")
	r.mustRun("weir backup --data old weir.backup")
	if info, err := os.Stat(filepath.Join(r.dir, "weir.backup")); err != nil || info.Mode() != 0o600 {
		t.Fatalf("the backup is %v, %v", info, err)
	}
	fails(1, "scope apply", `WEIR_TOKEN=$(weir api-token create --data old --scope apply) weir backup --server "$(grep -o 'http://[^"]*' old/api.json)" limited.backup`)
	fails(2, "folder or a device", "weir backup --data old files")

	// The site joins after the backup, so only a token can lead it to the new address.
	declare("old", "later")
	site := start("site", "--name site --outbound-only --join "+strings.TrimSpace(r.mustRun("weir token --data old")))
	fails(1, "only serves status", "weir backup --data site site.backup")
	hq.kill()
	site.kill()

	const anywhere = " --listen 127.0.0.1:0 --http 127.0.0.1:0"
	fails(2, "cut short", "head -c 200 weir.backup > short.backup && weir node --data new --restore short.backup"+anywhere)
	fails(2, "already belongs to the node site", "weir node --data site --restore weir.backup"+anywhere)
	restored := start("new", "--restore weir.backup")
	site.start("--outbound-only --join " + strings.TrimSpace(r.mustRun("weir token --data new")))
	restored.kill()
	restored.start("--restore weir.backup")
	r.until(func() error {
		listed, err := r.run("weir ls --data new")
		if err == nil && (!strings.Contains(listed, "saved") || !strings.Contains(listed, "later")) {
			err = errors.New(listed)
		}
		return err
	})
	declare("new", "afterwards")
	r.mustRun("weir revoke --data new site && weir status --data new | grep 'Last backup'")
}
