package generator_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/spec"
)

func TestGenerator(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		finite := connectortest.Events(0, "connector", "generator", "message_count", "10000", "cardinality", "5")
		want, got := r.Open(finite).For(connectortest.Generous), r.Open(finite)
		got.Step(r.Context())
		got.Stop()
		got.Resume()
		got.For(connectortest.Generous).Want(strings.Join(want.Values, " "))
		if keys := slices.Compact(slices.Sorted(slices.Values(want.Values))); len(want.Values) != 10_000 || strings.Join(keys, " ") != "v-0 v-1 v-2 v-3 v-4" {
			r.Errorf("%d rows with the keys %v", len(want.Values), keys)
		}
		live := r.Open(spec.Source{Watermark: &spec.Watermark{Column: "time"}, Options: connectortest.Options("connector", "generator", "rate", "2")})
		live.For(2100 * time.Millisecond).Want("0 1 2 3 4")
		live.WantWatermark(time.Now().Add(-time.Second), time.Now())
	})
}
