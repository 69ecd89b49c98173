//go:build !race

package node_test

import (
	"flag"
	"testing"
)

// The tests mostly wait, so more of them run at once than there are cores, unless -parallel says otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "24")
	m.Run()
}
