//go:build !race

package cluster_test

import (
	"flag"
	"testing"
)

// The tests often wait, so more of them run at once than there are cores, unless -parallel says otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4")
	m.Run()
}
