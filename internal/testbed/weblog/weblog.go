// Package weblog makes up web traffic in the combined log format, for the examples and the demo.
package weblog

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// Site is one point of presence. Its clients have addresses from a range that is reserved for tests.
type Site struct {
	random  *rand.Rand
	number  int
	clients *rand.Zipf
	items   *rand.Zipf
	// ErrorRate is the share of requests that fail on the server.
	ErrorRate float64
}

// NewSite returns the site with a number. The same number always gives the same traffic.
func NewSite(number int) *Site {
	random := rand.New(rand.NewPCG(uint64(number), 0x77656972))
	return &Site{
		random: random, number: number, ErrorRate: 0.005,
		clients: rand.NewZipf(random, 1.3, 4, 120), items: rand.NewZipf(random, 1.2, 2, 400),
	}
}

// Append appends the line of a request made at the given time.
func (s *Site) Append(dst []byte, at time.Time) []byte {
	client := s.clients.Uint64()
	method, path, size := s.request()
	status := 200
	switch chance := s.random.Float64(); {
	case chance < s.ErrorRate:
		status, size = 503, 197
	case chance < s.ErrorRate+0.03:
		status, size = 404, 153
	case chance < s.ErrorRate+0.15 && method == "GET":
		status, size = 304, 0
	}
	agents := [...]string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:140.0) Gecko/20100101 Firefox/140.0",
		"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/138.0.0.0 Safari/537.36",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148",
		"curl/8.14.1",
	}
	return fmt.Appendf(dst, "198.18.%d.%d - - [%s] \"%s %s HTTP/1.1\" %d %d \"https://shop.example/\" \"%s\"\n",
		s.number%256, client+1, at.Format("02/Jan/2006:15:04:05 -0700"), method, path, status, size, agents[client%uint64(len(agents))])
}

func (s *Site) request() (method, path string, size int) {
	switch kind := s.random.IntN(20); {
	case kind < 3:
		return "GET", "/", 18_400
	case kind < 7:
		return "GET", "/static/app.js", 142_300
	case kind < 9:
		return "POST", "/api/cart", 200 + s.random.IntN(900)
	default:
		item := s.items.Uint64()
		return "GET", fmt.Sprintf("/products/%d", 1000+item), 9000 + int(item*137%8000)
	}
}
