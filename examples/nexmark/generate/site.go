package main

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// Of each 50 events, the first is a new person, the next 3 are new auctions, and the rest are bids.
	cycle, auctionsPerCycle = 50, 3
	firstID                 = 1000
	// Bids and auctions involve only the latest people and auctions, and often one that is hot for a while.
	activePeople, openAuctions, hotSpell = 1000, 100, 100
	sideKeys                             = 10_000
	stampLayout                          = "2006-01-02T15:04:05.000Z"
)

type config struct {
	events, rate int
	seed         uint64
}

// site is an auction site. Write errors are left to the buffers that it writes to.
type site struct {
	config
	rng              *rand.Rand
	people, auctions int
}

func newSite(config config) *site {
	return &site{config: config, rng: rand.New(rand.NewPCG(config.seed, 0))}
}

func (s *site) write(people, auctions, bids io.Writer) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range s.events {
		now := start.Add(time.Duration(i) * time.Second / time.Duration(s.rate))
		switch place := i % cycle; {
		case place == 0:
			s.writePerson(people, now)
		case place <= auctionsPerCycle:
			s.writeAuction(auctions, now)
		default:
			s.writeBid(bids, now)
		}
	}
}

func (s *site) writePerson(w io.Writer, now time.Time) {
	fmt.Fprintf(w, `{"id":%d,"name":"%s","email":"%s@example.com","city":"%s","state":"%s","ts":"%s","extra":"%s"}`+"\n",
		firstID+s.people, s.letters(10), s.letters(8), s.letters(7), s.oneOf("AZ", "CA", "ID", "OR", "WA", "WY"),
		now.Format(stampLayout), s.letters(120))
	s.people++
}

func (s *site) writeAuction(w io.Writer, now time.Time) {
	opening, expires := s.price(), now.Add(time.Duration(1+s.rng.IntN(60))*time.Second)
	fmt.Fprintf(w, `{"id":%d,"item":"%s","description":"%s","initial_bid":%d,"reserve":%d,"ts":"%s","expires":"%s","seller":%d,"category":%d,"extra":"%s"}`+"\n",
		firstID+s.auctions, s.letters(12), s.letters(60), opening, opening+s.price(), now.Format(stampLayout), expires.Format(stampLayout),
		s.recent(s.people, activePeople, 0.75), 10+s.rng.IntN(5), s.letters(250))
	s.auctions++
}

func (s *site) writeBid(w io.Writer, now time.Time) {
	auction := s.recent(s.auctions, openAuctions, 0.5)
	fmt.Fprintf(w, `{"auction":%d,"bidder":%d,"price":%d,"channel":"%s","url":"https://auctions.example/item/%d?ref=%s","ts":"%s","extra":"%s"}`+"\n",
		auction, s.recent(s.people, activePeople, 0.75), s.price(), s.oneOf("web", "app", "mail", "partner"), auction, s.letters(6),
		now.Format(stampLayout), s.letters(60))
}

// recent picks the id of one of the latest of so many things, or with some chance that of the hot one.
func (s *site) recent(count, latest int, hot float64) int {
	if s.rng.Float64() < hot {
		return firstID + (count-1)/hotSpell*hotSpell
	}
	return firstID + count - 1 - s.rng.IntN(min(count, latest))
}

// price is in cents, and as likely to have any number of digits from 3 to 8.
func (s *site) price() int { return int(100 * math.Pow(10, 6*s.rng.Float64())) }

func (s *site) oneOf(choices ...string) string { return choices[s.rng.IntN(len(choices))] }

func (s *site) letters(n int) []byte {
	text := make([]byte, n)
	for i := range text {
		text[i] = byte('a' + s.rng.IntN(26))
	}
	return text
}

func writeSideTable(w io.Writer) {
	fmt.Fprintln(w, "key,value")
	for key := range sideKeys {
		fmt.Fprintf(w, "%d,shelf-%d\n", key, key*7%1000)
	}
}
