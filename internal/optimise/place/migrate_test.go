package place

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestDecide(t *testing.T) {
	start, there := time.Unix(1000, 0), map[string]string{"merge": "there"}
	policy := Policy{MinGain: 0.1, MinSaving: time.Millisecond, Dwell: time.Minute, Evidence: 0.5, Payback: 100 * time.Second}
	watching := Watch{there, start.Add(-time.Minute), 0.2}
	for _, c := range []struct {
		watch Watch
		offer Offer
		want  string
	}{
		{watching, Offer{there, 100, 59, 1000, 4000}, "usage down 41%"},
		{watching, Offer{there, math.Inf(1), 59, 0, 0}, "the current hosts no longer suit"},
		{watching, Offer{there, 100, 59, 1000, 4200}, "moving the state would not pay back within 1m40s"},
		{watching, Offer{there, 100, 91, 1000, 0}, "the gain is too small"},
		{watching, Offer{there, 0.9, 0.1, 1000, 0}, "the gain is too small"},
		{watching, Offer{there, 0, 0, 0, 0}, "no better host"},
		{Watch{there, start.Add(-time.Hour), 0.05}, Offer{there, 100, 59, 1000, 0}, "waiting to see whether the gain lasts"},
		{Watch{there, start.Add(-time.Second), 9}, Offer{there, 100, 59, 1000, 0}, "waiting to see whether the gain lasts"},
		{Watch{}, Offer{there, 100, 59, 1000, 0}, "waiting to see whether the gain lasts"},
		{watching, Offer{map[string]string{"merge": "elsewhere"}, 100, 59, 1000, 0}, "waiting to see whether the gain lasts"},
	} {
		verdict, next := policy.Decide(start, c.watch, c.offer)
		moves, waits := c.want[0] == 'u' || math.IsInf(c.offer.Stay, 1), c.want[0] == 'w'
		if verdict.Reason != c.want || verdict.Move != moves || (next.Hosts != nil) != waits {
			t.Errorf("%+v gave %+v and %+v, want %s", c.offer, verdict, next, c.want)
		}
	}
}

func TestReviewMovesForALastingChangeAndIgnoresASpike(t *testing.T) {
	w, q := road()
	q.Operators[0].Current = "b"
	placer, watch := w.placer(t, Probed), Watch{}
	var movedAt []int64
	for second := range int64(30) {
		w.link("b", "hq", 190*time.Millisecond)
		if second >= 3 && second < 7 || second >= 10 {
			w.link("b", "hq", 500*time.Millisecond)
		}
		verdict, next, err := placer.Review(q, map[string]int64{"merge": 1 << 20}, DefaultPolicy(), time.Unix(second, 0), watch)
		if err != nil {
			t.Fatal(err)
		}
		if watch = next; verdict.Move {
			q.Operators[0].Current, movedAt = verdict.Hosts["merge"], append(movedAt, second)
		}
	}
	if len(movedAt) != 1 || movedAt[0] != 20 || q.Operators[0].Current != "c" {
		t.Errorf("moved at %v to %s", movedAt, q.Operators[0].Current)
	}
}

func TestJitterMovesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 0))
	w := scattered(30, random)
	placer := w.placer(t, Probed)
	steady := placer.Probe
	placer.Probe = func(pairs []Pair) []time.Duration {
		rtts := steady(pairs)
		for i := range rtts {
			rtts[i] = time.Duration(float64(rtts[i]) * (0.9 + 0.2*random.Float64()))
		}
		return rtts
	}
	for range 20 {
		q, watch := w.randomStar(4, random), Watch{}
		q.Operators[0].Current = mustPlace(t, placer, q).Hosts["merge"]
		for second := int64(0); second < 300; second += 2 {
			verdict, next, err := placer.Review(q, nil, DefaultPolicy(), time.Unix(second, 0), watch)
			if watch = next; err != nil || verdict.Move {
				t.Fatalf("at %d s: %+v, %v", second, verdict, err)
			}
		}
	}
}
