package costspace

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestBadSamplesLeaveTheEstimateAlone(t *testing.T) {
	a, b := NewTracker(1), NewTracker(2)
	for range 50 {
		a.Observe("b", b.Coordinate(), 20*time.Millisecond)
		b.Observe("a", a.Coordinate(), 20*time.Millisecond)
	}
	expect20ms := func(after string) {
		t.Helper()
		if got := a.Coordinate().Estimate(b.Coordinate()); (got - 20*time.Millisecond).Abs() > time.Millisecond {
			t.Errorf("after %s the estimate is %v", after, got)
		}
	}
	for _, rtt := range []time.Duration{0, -time.Second, 9 * time.Hour, 5 * time.Second} {
		a.Observe("b", b.Coordinate(), rtt)
		expect20ms(rtt.String())
	}
	for _, bad := range []Coordinate{{Height: math.NaN()}, {Point: Point{math.Inf(1)}}, {Confidence: math.NaN()}} {
		a.Observe("c", bad, 20*time.Millisecond)
		expect20ms(fmt.Sprint(bad))
	}
	a.Observe("far", Coordinate{Point: Point{50_000}, Confidence: 1}, 20*time.Millisecond)
	expect20ms("a peer that claims to be far away")
	a.Observe("slow", b.Coordinate(), 9*time.Second)
	expect20ms("a new peer's slow first sample")
}

func TestTrackerFollowsALastingChange(t *testing.T) {
	a, b := NewTracker(1), NewTracker(2)
	for _, rtt := range []time.Duration{10 * time.Millisecond, 300 * time.Millisecond, 30 * time.Millisecond} {
		for range 40 {
			a.Observe("b", b.Coordinate(), rtt)
			b.Observe("a", a.Coordinate(), rtt)
		}
		if got := a.Coordinate().Estimate(b.Coordinate()); (got - rtt).Abs() > rtt/10 {
			t.Errorf("estimated %v for %v", got, rtt)
		}
		if got := a.peers[0].millis; got != float64(rtt.Milliseconds()) {
			t.Errorf("filtered %v for %v", got, rtt)
		}
	}
	a.Forget("b")
	if len(a.peers) > 0 {
		t.Error("a forgotten peer is still known")
	}
}

func TestTrackersRecoverAPlaneWithAccessLinks(t *testing.T) {
	const n = 100
	random := rand.New(rand.NewPCG(1, 1))
	truth, trackers := make([]Coordinate, n), make([]*Tracker, n)
	for i := range n {
		truth[i] = Coordinate{Point: Point{200 * random.Float64(), 100 * random.Float64()}, Height: 20 * random.Float64()}
		trackers[i] = NewTracker(uint64(i))
	}
	for range 200 {
		for i, tracker := range trackers {
			j := (i + 1 + random.IntN(n-1)) % n
			tracker.Observe(fmt.Sprint(j), trackers[j].Coordinate(), truth[i].Estimate(truth[j]))
		}
	}
	var sum float64
	for i, tracker := range trackers {
		mine, next := tracker.Coordinate(), trackers[(i+1)%n].Coordinate()
		sum += math.Abs(mine.Millis(&next)/truth[i].Millis(&truth[(i+1)%n]) - 1)
		if !mine.Settled() || len(tracker.peers) > maxPeers {
			t.Errorf("node %d has confidence %.2f and %d peers", i, mine.Confidence, len(tracker.peers))
		}
	}
	if sum/n > 0.05 {
		t.Errorf("mean relative error %.3f", sum/n)
	}
}

func TestCoordinateEncodings(t *testing.T) {
	want := Coordinate{Point: Point{1.5, -2, 7: 300}, Height: 4.25, Confidence: 0.75, Load: 0.5, Samples: 7}
	packed, _ := want.AppendBinary(nil)
	text, _ := json.Marshal(want)
	var fromBinary, fromJSON Coordinate
	if err := fromBinary.UnmarshalBinary(packed); err != nil || fromBinary != want || len(packed) != EncodedSize {
		t.Errorf("binary gave %v, %v", fromBinary, err)
	}
	if err := json.Unmarshal(text, &fromJSON); err != nil || fromJSON != want {
		t.Errorf("JSON gave %v, %v", fromJSON, err)
	}
	poisoned, _ := Coordinate{Height: math.NaN()}.AppendBinary(nil)
	for _, bad := range [][]byte{nil, packed[:10], append([]byte{9}, packed[1:]...), poisoned} {
		if fromBinary.UnmarshalBinary(bad) == nil || fromBinary != want {
			t.Errorf("accepted %x", bad)
		}
	}
	for _, bad := range []string{`{"height":-1}`, `{"load":2}`, `{"point":[1e9]}`, `[]`} {
		if json.Unmarshal([]byte(bad), &fromJSON) == nil || fromJSON != want {
			t.Errorf("accepted %s", bad)
		}
	}
}
