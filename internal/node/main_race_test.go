//go:build race

package node_test

import (
	"flag"
	"testing"
)

// With the race detector the tests compute more, but one for each core would still wait for most of the ten minutes allowed.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4")
	m.Run()
}
