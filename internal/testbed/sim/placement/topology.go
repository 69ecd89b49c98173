package placement

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weirstream/weir/internal/optimise/latency"
)

// The paper's topology: 50 transit nodes and 1,500 stub nodes, in the model of Zegura et al. (INFOCOM 1996).
const (
	transitDomains   = 10
	transitPerDomain = 5
	stubsPerTransit  = 3
	nodesPerStub     = 10
	transitNodes     = transitDomains * transitPerDomain
)

// Routers lie on a plane whose unit is a millisecond of round trip. The paper gives no link latencies;
// these make a world of continents, regions and cities.
const (
	worldRadius   = 110
	transitRadius = 20
	accessRadius  = 20
	stubRadius    = 4
	hopMillis     = 1
	// Beyond a spanning tree, this share of the pairs of domains, or of routers in a domain, are linked.
	extraLinks = 0.3
	// multihomed is the share of stub domains with a second link into their transit domain.
	multihomed = 0.2
)

type site struct{ x, y float64 }

func (s site) distance(other site) float64 { return math.Hypot(s.x-other.x, s.y-other.y) }

type topology struct {
	random *rand.Rand
	names  []string
	sites  []site
	links  [][2]int
}

// TransitStub generates the paper's 1,550 nodes, with shortest-path routing. The transit nodes come first.
func TransitStub(seed uint64) *latency.Matrix {
	t := &topology{random: rand.New(rand.NewPCG(seed, 2))}
	var centres []site
	for d := range transitDomains {
		centres = append(centres, t.near(site{}, worldRadius))
		t.addDomain(fmt.Sprint("transit", d), centres[d], transitRadius, transitPerDomain)
	}
	router := func(domain int) int { return domain*transitPerDomain + t.random.IntN(transitPerDomain) }
	t.connect(centres, func(a, b int) { t.link(router(a), router(b)) })
	for stub := range transitNodes * stubsPerTransit {
		uplink := stub / stubsPerTransit
		first := t.addDomain(fmt.Sprint("stub", stub), t.near(t.sites[uplink], accessRadius), stubRadius, nodesPerStub)
		t.link(first, uplink)
		if t.random.Float64() < multihomed {
			t.link(first+t.random.IntN(nodesPerStub), router(uplink/transitPerDomain))
		}
	}
	routes := t.shortestPaths()
	return latency.New(t.names, func(i, j int) float64 { return routes[i][j] })
}

func (t *topology) near(centre site, radius float64) site {
	r := radius * math.Sqrt(t.random.Float64())
	sin, cos := math.Sincos(2 * math.Pi * t.random.Float64())
	return site{centre.x + r*cos, centre.y + r*sin}
}

func (t *topology) link(a, b int) { t.links = append(t.links, [2]int{a, b}) }

func (t *topology) addDomain(name string, centre site, radius float64, size int) (first int) {
	first = len(t.sites)
	for i := range size {
		t.names, t.sites = append(t.names, fmt.Sprintf("%s-%d", name, i)), append(t.sites, t.near(centre, radius))
	}
	t.connect(t.sites[first:], func(a, b int) { t.link(first+a, first+b) })
	return first
}

// connect links each site to the nearest before it, which connects them all, and to some others.
func (t *topology) connect(sites []site, link func(a, b int)) {
	for a := 1; a < len(sites); a++ {
		nearest := 0
		for b := range a {
			if sites[a].distance(sites[b]) < sites[a].distance(sites[nearest]) {
				nearest = b
			}
			if t.random.Float64() < extraLinks {
				link(a, b)
			}
		}
		link(a, nearest)
	}
}

// shortestPaths is Floyd and Warshall's algorithm. Taking the stub nodes first keeps it quick,
// because until the transit nodes' turn most pairs have no route.
func (t *topology) shortestPaths() [][]float64 {
	routes := make([][]float64, len(t.sites))
	for i := range routes {
		routes[i] = slices.Repeat([]float64{math.Inf(1)}, len(routes))
		routes[i][i] = 0
	}
	for _, l := range t.links {
		millis := hopMillis + t.sites[l[0]].distance(t.sites[l[1]])
		routes[l[0]][l[1]], routes[l[1]][l[0]] = millis, millis
	}
	for via, onward := range slices.Backward(routes) {
		for _, row := range routes {
			if first := row[via]; !math.IsInf(first, 1) {
				for j, rest := range onward {
					if first+rest < row[j] {
						row[j] = first + rest
					}
				}
			}
		}
	}
	return routes
}

const (
	driftNodes  = 130
	driftSlices = 60
	// Each route's length wanders by about routeSpread, remembering routeMemory of its last deviation.
	routeSpread = 0.15
	routeMemory = 0.95
	// In each slice a node's access link may become congested, or recover.
	congestionStarts = 0.01
	congestionEnds   = 0.05
	congestionMillis = 100 // the mean
)

// Drift generates five hours of 130 nodes, a matrix each five minutes, in which routes wander and
// access links have spells of congestion.
func Drift(seed uint64) []*latency.Matrix {
	world, random := TransitStub(seed), rand.New(rand.NewPCG(seed, 3))
	rows, all := random.Perm(world.Len())[:driftNodes], world.Names()
	names := make([]string, driftNodes)
	for i, row := range rows {
		names[i] = all[row]
	}
	var congestion [driftNodes]float64
	deviation := make([]float64, driftNodes*driftNodes)
	for i := range deviation {
		deviation[i] = routeSpread * random.NormFloat64()
	}
	var series []*latency.Matrix
	for range driftSlices {
		series = append(series, latency.New(names, func(i, j int) float64 {
			d := &deviation[i*driftNodes+j]
			*d = routeMemory**d + math.Sqrt(1-routeMemory*routeMemory)*routeSpread*random.NormFloat64()
			return world.Millis(rows[i], rows[j])*math.Exp(*d) + congestion[i] + congestion[j]
		}))
		for i := range congestion {
			if luck := random.Float64(); luck < congestionStarts {
				congestion[i] = congestionMillis * random.ExpFloat64()
			} else if luck < congestionStarts+congestionEnds {
				congestion[i] = 0
			}
		}
	}
	return series
}
