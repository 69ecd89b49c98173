package prometheus

import (
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
)

// Record gives a sink rows that arrived at a time.
func Record(s connector.Sink, rows *batch.Batch, at time.Time) {
	s.(*gaugeSink).record(rows, at, false)
}
