package merge

import (
	"math"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/task"
)

func TestAYieldOutlastsAStallAndFollowsALastingChange(t *testing.T) {
	var m yieldMeter
	now := time.Unix(1e9, 0)
	run := func(length time.Duration, sent float64) (yield float64) {
		for end := now.Add(length); now.Before(end); now = now.Add(time.Second) {
			yield = m.observe(now, Report{Sent: task.Flow{Rate: sent}, Received: map[string]task.Flow{"a": {Rate: 400}, "b": {Rate: 600}}})
		}
		return yield
	}
	for _, step := range []struct {
		length     time.Duration
		sent, want float64
	}{{time.Second, 900, 0.9}, {3 * time.Second, 100, 0.86}, {5 * time.Minute, 100, 0.1}, {time.Second, 2000, 2}} {
		if got := run(step.length, step.sent); math.Abs(got-step.want) > 0.01 {
			t.Errorf("after %v of sending %v, the yield is %v, want %v", step.length, step.sent, got, step.want)
		}
	}
}
