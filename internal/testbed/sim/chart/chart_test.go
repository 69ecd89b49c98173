package chart

import (
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestAwkwardDataStillGivesValidSVG(t *testing.T) {
	for _, points := range [][]Point{nil, {{1, 1}}, {{0, 0}, {1, math.NaN()}, {math.Inf(1), 2}, {3, -4}, {5, 600}}} {
		for style := Line; style <= Bars; style++ {
			for _, log := range []bool{false, true} {
				svg := Chart{Title: "a < b & c", Y: Axis{Log: log}, Series: []Series{{"<name>", style, points}}}.SVG()
				var parsed struct {
					Title string `xml:"title"`
				}
				if err := xml.Unmarshal(svg, &parsed); err != nil || parsed.Title != "a < b & c" {
					t.Fatalf("title %q, %v", parsed.Title, err)
				}
				if text := string(svg); strings.Contains(text, "NaN") || strings.Contains(text, "Inf") || strings.Contains(text, "%!") {
					t.Fatalf("a bad number in\n%s", svg)
				}
			}
		}
	}
}

func TestTicksAreRound(t *testing.T) {
	for _, c := range []struct {
		axis   Axis
		values []float64
		want   string
	}{
		{Axis{}, []float64{3, 97}, "0 20 40 60 80 100"},
		{Axis{Log: true}, []float64{0, 2, 900}, "1 10 100 1000"},
		{Axis{Min: -0.1, Max: 0.35, Percent: true}, []float64{9}, "-10% 0% 10% 20% 30%"},
	} {
		s := c.axis.fit(c.values, 0, 1, true)
		var labels []string
		for _, tick := range s.ticks {
			labels = append(labels, s.format(tick))
		}
		if got := strings.Join(labels, " "); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestCDF(t *testing.T) {
	if got := CDF([]float64{5, 1}); !slices.Equal(got, []Point{{1, 0.5}, {5, 1}}) {
		t.Errorf("got %v", got)
	}
}
