package transport

import (
	"testing"

	"github.com/weirstream/weir/internal/overlay/identity"
)

func TestOnlyACopyCanDismissANode(t *testing.T) {
	found := func() *identity.Identity {
		id, err := identity.Found(t.TempDir(), identity.Profile{Name: "a"})
		if err != nil {
			t.Fatal(err)
		}
		return id
	}
	start := func(id *identity.Identity) *Transport {
		started, err := Open(Config{Identity: id, OutboundOnly: true})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(started.Close)
		return started
	}
	id := found()
	first, second, stranger := start(id), start(id), start(found())

	second.receiveDismissal(stranger.judge(claim{boot: second.boot}))
	second.receiveDismissal(first.judge(claim{boot: second.boot + 2}))
	if isClosed(second.isClone) {
		t.Fatal("it obeyed another key, or the dismissal of another boot")
	}

	ofFirst, ofSecond := second.judge(claim{boot: first.boot}), first.judge(claim{boot: second.boot})
	first.receiveDismissal(ofFirst)
	second.receiveDismissal(ofSecond)
	if isClosed(first.isClone) == isClosed(second.isClone) {
		t.Error("of two copies that dismissed each other, both or neither stopped")
	}
}
