package costspace

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

const leafSize = 16

// Index finds the nodes that are cheapest to reach, without looking at most of them.
// It is a k-d tree over points and heights. It never changes, so goroutines may share it.
type Index struct {
	entries []entry
	cells   []cell
}

type entry struct {
	point  Point
	height float64
	id     int
}

// cell bounds entries[from:to]. Unless it is a leaf, its halves are the next cell and cells[second].
type cell struct {
	centre, reach    Point
	minHeight        float64
	from, to, second int
}

// Anchor pulls a search towards a point.
type Anchor struct {
	Point  Point
	Weight float64
}

// NewIndex indexes valid coordinates.
func NewIndex(coordinates []Coordinate) *Index {
	x := &Index{entries: make([]entry, len(coordinates))}
	for id, c := range coordinates {
		x.entries[id] = entry{c.Point, c.Height, id}
	}
	if len(coordinates) > 0 {
		x.build(0, len(coordinates))
	}
	return x
}

// along reads one axis; the last is the height.
func (e *entry) along(axis int) float64 {
	if axis == Dimensions {
		return e.height
	}
	return e.point[axis]
}

func (x *Index) build(from, to int) {
	entries := x.entries[from:to]
	c := cell{from: from, to: to}
	var widest int
	var width float64
	for axis := range Dimensions + 1 {
		low, high := math.Inf(1), math.Inf(-1)
		for i := range entries {
			low, high = min(low, entries[i].along(axis)), max(high, entries[i].along(axis))
		}
		if axis == Dimensions {
			c.minHeight = low
		} else {
			c.centre[axis], c.reach[axis] = (low+high)/2, (high-low)/2
		}
		if high-low > width {
			widest, width = axis, high-low
		}
	}
	at := len(x.cells)
	x.cells = append(x.cells, c)
	if len(entries) > leafSize {
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.along(widest), b.along(widest)) })
		x.build(from, (from+to)/2)
		x.cells[at].second = len(x.cells)
		x.build((from+to)/2, to)
	}
}

// Cheapest returns up to k nodes that cost less than a limit, in order of cost. That is the weighted sum, over the anchors,
// of the distance plus the node's height, plus the node's surcharge. With one anchor it is a nearest-node search.
// A surcharge is never negative, and +Inf rules a node out. A node is named by its position in the slice that was indexed.
func (x *Index) Cheapest(anchors []Anchor, k int, limit float64, surcharge func(id int) float64) []int {
	if k <= 0 || len(x.cells) == 0 {
		return nil
	}
	s := search{Index: x, anchors: anchors, surcharge: surcharge, k: k, worst: limit}
	for _, a := range anchors {
		s.weight += a.Weight
	}
	s.visit(0)
	return s.best
}

type search struct {
	*Index
	anchors   []Anchor
	weight    float64
	surcharge func(id int) float64
	k         int
	best      []int
	costs     []float64 // of those
	worst     float64   // the cost to beat
}

func (s *search) visit(at int) {
	c := &s.cells[at]
	if c.second == 0 {
		for i := c.from; i < c.to; i++ {
			s.consider(&s.entries[i])
		}
		return
	}
	near, far := at+1, c.second
	nearBound, farBound := s.bound(&s.cells[near]), s.bound(&s.cells[far])
	if farBound < nearBound {
		near, far, nearBound, farBound = far, near, farBound, nearBound
	}
	if nearBound < s.worst {
		s.visit(near)
	}
	if farBound < s.worst {
		s.visit(far)
	}
}

// bound is a cost that nothing in the cell can beat. Each anchor's distance to the box is tight far
// from the optimum. Near it the anchors pull against each other, and the tangent plane of their
// convex sum is tighter.
func (s *search) bound(c *cell) float64 {
	var toBox, tangent float64
	var slope Point
	for i := range s.anchors {
		a := &s.anchors[i]
		var offset Point
		var centre, box float64
		for d := range offset {
			offset[d] = c.centre[d] - a.Point[d]
			centre += offset[d] * offset[d]
			gap := math.Abs(offset[d]) - c.reach[d]
			gap += math.Abs(gap) // twice the positive part, with no branch
			box += gap * gap
		}
		toBox += a.Weight * math.Sqrt(box) / 2
		if centre = math.Sqrt(centre); centre > 0 {
			tangent += a.Weight * centre
			scale := a.Weight / centre
			for d := range slope {
				slope[d] += scale * offset[d]
			}
		}
	}
	for d := range slope {
		tangent -= math.Abs(slope[d]) * c.reach[d]
	}
	return max(toBox, tangent) + s.weight*c.minHeight
}

func (s *search) consider(e *entry) {
	cost := s.weight * e.height
	for i := range s.anchors {
		cost += s.anchors[i].Weight * e.point.Distance(&s.anchors[i].Point)
	}
	if cost >= s.worst {
		return
	}
	if cost += s.surcharge(e.id); cost >= s.worst {
		return
	}
	at := sort.Search(len(s.best), func(i int) bool { return cmp.Or(cmp.Compare(s.costs[i], cost), s.best[i]-e.id) > 0 })
	s.best, s.costs = slices.Insert(s.best, at, e.id), slices.Insert(s.costs, at, cost)
	if len(s.best) >= s.k {
		s.best, s.costs, s.worst = s.best[:s.k], s.costs[:s.k], s.costs[s.k-1]
	}
}
