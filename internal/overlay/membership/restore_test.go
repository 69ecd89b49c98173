package membership

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/overlay/backup"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func (o *overlay) backUp(name string) *backup.Backup {
	n := o.nodes[name]
	return &backup.Backup{Node: name, Made: time.Now(), Overlay: n.id.Overlay(), Authority: n.id.AuthoritySeed(), Records: n.catalog.Export()}
}

// restore destroys hq, and starts it again from a backup on a host.
func (o *overlay) restore(from *backup.Backup, host string) *node {
	o.Helper()
	o.crash("hq")
	o.must(os.RemoveAll(o.folder("hq")))
	o.net.Apply(emulate.Event{Node: host, State: emulate.Up})
	_, err := Restore(o.Context(), o.net.Node(host), o.folder("hq"), from, identity.Profile{Name: "hq"})
	o.must(err)
	return o.startOn("hq", host)
}

// seek does what a restart with a new token does.
func (o *overlay) seek(name string, admin *node) {
	text, err := admin.Token(time.Hour, identity.Edge, nil)
	o.must(err)
	token, err := identity.ParseToken(text)
	o.must(err)
	o.nodes[name].Seek(token)
}

func (o *overlay) awaitAgreement(hq *node) {
	o.Helper()
	o.within(2*time.Minute, "every node lists the new admin, and holds its catalog", func() bool {
		want, _ := hq.catalog.State()
		for _, n := range o.nodes {
			listed, _ := n.Member("hq")
			if got, _ := n.catalog.State(); got != want || listed.ID != hq.id.ID() || !listed.Admin {
				return false
			}
		}
		return o.allAlive()
	})
}

func TestRestoredAdminTakesTheOldOnesPlace(t *testing.T) {
	for name, c := range map[string]struct {
		sites, host string
		seek        bool
	}{
		"at its address":                  {"{name: a, outbound_only: true}, {name: b, outbound_only: true}", "hq", false},
		"elsewhere":                       {"{name: a}, {name: b, outbound_only: true}", "spare", false},
		"elsewhere, where nobody listens": {"{name: a, outbound_only: true}, {name: b, outbound_only: true}", "spare", true},
	} {
		t.Run(name, func(t *testing.T) {
			withSpare(t, "{name: hq}, "+c.sites, "", "", func(o *overlay) {
				o.define("hq", "kept", 1)
				o.define("hq", "newer", 1)
				saved, formerID := o.backUp("hq"), o.nodes["hq"].id.ID()
				for range 10 {
					o.define("hq", "newer", 2)
					o.define("hq", "edited", 2)
				}
				o.within(time.Minute, "the edits have spread", func() bool { return o.allHold("edited", 2) })

				// The second time, what the first restored admin wrote is newer than the backup too.
				for size := 3; size <= 4; size++ {
					hq := o.restore(saved, c.host)
					o.define("hq", "edited", size)
					if c.seek && size == 3 {
						o.seek("a", hq)
						o.seek("b", hq)
					}
					o.awaitAgreement(hq)
					if !o.allHold("kept", 1) || !o.allHold("newer", 2) || !o.allHold("edited", size) {
						o.Errorf("the definitions are %v", hq.catalog.List("definition"))
					}
					o.echo("hq", "b")
					o.define("hq", "edited", 9)
					o.awaitAgreement(hq)
				}
				if o.nodes["b"].catalog.Revocation(formerID) == nil {
					o.Error("the old admin is not revoked")
				}
				o.must(o.nodes["hq"].Revoke("a"))
				o.within(time.Minute, "the revocation", func() bool { a, _ := o.nodes["b"].Member("a"); return a.State == Left })
			})
		})
	}
}

func TestRestoreTakesNoNameThatIsInUse(t *testing.T) {
	withSpare(t, "{name: hq}, {name: a}", "", "", func(o *overlay) {
		saved := o.backUp("hq")
		for _, name := range []string{"hq", "a"} {
			if _, err := Restore(o.Context(), o.net.Node("spare"), o.folder("spare"), saved, identity.Profile{Name: name}); !errors.Is(err, ErrNameTaken) {
				o.Errorf("restoring as %s gave %v", name, err)
			}
		}
		_, err := Restore(o.Context(), o.net.Node("spare"), o.folder("spare"), saved, o.profile("spare"))
		o.must(err)
		o.start("spare")
		o.define("spare", "new", 1)
		o.awaitAgreement(o.nodes["hq"])
	})
}

func TestBackupIsOfOneAuthority(t *testing.T) {
	withSpare(t, "{name: hq}, {name: a}, {name: b}", "", "", func(o *overlay) {
		key, err := o.nodes["hq"].catalog.NewRecoveryKey()
		o.must(err)
		stolen := o.backUp("hq")
		o.crash("b")
		o.must(o.nodes["hq"].ReplaceAuthority(key))
		o.awaitAgreement(o.nodes["hq"])
		saved := o.backUp("hq")

		o.restore(stolen, "spare")
		o.define("hq", "forged", 1)
		time.Sleep(time.Minute)
		if _, found := o.nodes["a"].catalog.Get("definition", "forged"); found {
			o.Error("a backup of the former authority made an admin")
		}

		// b has yet to hear of the new authority, and has nobody else to tell it.
		o.crash("a")
		hq := o.restore(saved, "spare")
		o.start("b")
		o.awaitAgreement(hq)
	})
}

func TestAThiefCannotRevokeTheRecoveryAway(t *testing.T) {
	running(t, "{defaults: {rtt: 40ms}, nodes: [{name: stolen}, {name: hq}, {name: a}, {name: b, outbound_only: true}]}", func(o *overlay) {
		thief, hq := o.nodes["stolen"], o.nodes["hq"]
		key, err := thief.catalog.NewRecoveryKey()
		o.must(err)
		time.Sleep(time.Minute)
		for _, name := range []string{"hq", "a", "b"} {
			o.must(thief.Revoke(name))
			time.Sleep(time.Minute)
			o.must(hq.catalog.Merge(thief.catalog.Revocation(o.nodes[name].id.ID())))
		}
		o.crash("stolen")

		o.must(hq.ReplaceAuthority(key, catalog.Readmission(o.nodes["a"].id.ID()), catalog.Readmission(o.nodes["b"].id.ID())))
		o.seek("b", hq)
		o.awaitAgreement(hq)
		o.echo("a", "b")
	})
}
