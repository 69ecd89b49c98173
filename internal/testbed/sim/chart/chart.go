// Package chart draws the experiments' figures as SVG.
//
// It writes the SVG itself because plotting libraries parse their fonts when the program starts,
// which every node would pay for.
package chart

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"os"
	"path/filepath"
	"slices"
)

// Style is how a series is drawn.
type Style int

// The styles. Bars of different series at the same x stand side by side.
const (
	Line Style = iota
	Dashed
	Dots
	Bars
)

// Point is one value. A point that is not finite, or not positive on a log axis, is left out.
type Point struct{ X, Y float64 }

// Series is one entry of the legend. Series take their colours in order.
type Series struct {
	Name   string
	Style  Style
	Points []Point
}

// Chart is one figure.
type Chart struct {
	Title  string
	X, Y   Axis
	Series []Series
}

// The plot area, in pixels. The legend stands to its right.
const (
	left, right = 72.0, 632.0
	top, bottom = 44.0, 404.0
	height      = 460
)

func colour(series int) string {
	// Okabe and Ito's palette, which colour-blind readers can tell apart.
	palette := [...]string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888"}
	return palette[series%len(palette)]
}

// CDF returns, for each value, the share of values that are no greater.
func CDF(values []float64) []Point {
	points := make([]Point, len(values))
	for i, v := range slices.Sorted(slices.Values(values)) {
		points[i] = Point{v, float64(i+1) / float64(len(values))}
	}
	return points
}

// Save writes the chart to a file in dir, which it creates if need be.
func (c Chart) Save(dir, name string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), c.SVG(), 0o644)
}

// SVG draws the chart.
func (c Chart) SVG() []byte {
	var xs, ys []float64
	var bars, longestName int
	for _, s := range c.Series {
		longestName = max(longestName, len(s.Name))
		for _, p := range s.Points {
			xs, ys = append(xs, p.X), append(ys, p.Y)
		}
		if s.Style == Bars {
			bars++
		}
	}
	slot := smallestGap(xs)
	if bars > 0 && len(xs) > 0 {
		xs, ys = append(xs, slices.Min(xs)-slot/2, slices.Max(xs)+slot/2), append(ys, 0)
	}
	d := drawing{x: c.X.fit(xs, left, right, bars == 0), y: c.Y.fit(ys, bottom, top, true)}
	width := int(right) + 60 + 7*longestName
	fmt.Fprintf(&d, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`+"\n", width, height)
	fmt.Fprintf(&d, `<title>%s</title><rect width="%d" height="%d" fill="white"/>`+"\n", html.EscapeString(c.Title), width, height)
	d.text(left, 26, `font-size="15" font-weight="bold"`, c.Title)
	d.axes()
	bar := 0
	for i, s := range c.Series {
		switch s.Style {
		case Bars:
			barWidth := 0.8 * slot / float64(bars)
			d.bars(s.Points, colour(i), float64(bar)*barWidth-0.4*slot, barWidth)
			bar++
		case Dots:
			d.dots(s.Points, colour(i))
		default:
			d.line(s.Points, stroke(i, s.Style))
		}
		d.legend(i, s)
	}
	d.WriteString("</svg>\n")
	return d.Bytes()
}

func smallestGap(values []float64) float64 {
	sorted := slices.Compact(slices.Sorted(slices.Values(values)))
	gap := math.Inf(1)
	for i := 1; i < len(sorted); i++ {
		gap = min(gap, sorted[i]-sorted[i-1])
	}
	if !finite(gap) {
		return 1
	}
	return gap
}

func stroke(series int, style Style) string {
	attributes := `fill="none" stroke-width="2" stroke-linejoin="round" stroke="` + colour(series) + `"`
	if style == Dashed {
		attributes += ` stroke-dasharray="6 4"`
	}
	return attributes
}

type drawing struct {
	bytes.Buffer
	x, y scale
}

func (d *drawing) text(x, y float64, attributes, text string) {
	fmt.Fprintf(d, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

func (d *drawing) axes() {
	for _, tick := range d.x.ticks {
		fmt.Fprintf(d, `<path d="M%.1f %gV%g" stroke="#e4e4e4"/>`, d.x.pixel(tick), top, bottom)
		d.text(d.x.pixel(tick), bottom+18, `text-anchor="middle"`, d.x.format(tick))
	}
	for _, tick := range d.y.ticks {
		fmt.Fprintf(d, `<path d="M%g %.1fH%g" stroke="#e4e4e4"/>`, left, d.y.pixel(tick), right)
		d.text(left-8, d.y.pixel(tick)+4, `text-anchor="end"`, d.y.format(tick))
	}
	fmt.Fprintf(d, `<path d="M%g %gV%gH%g" fill="none" stroke="#444"/>`+"\n", left, top, bottom, right)
	d.text((left+right)/2, bottom+42, `text-anchor="middle"`, d.x.Label)
	d.text(-(top+bottom)/2, 18, `text-anchor="middle" transform="rotate(-90)"`, d.y.Label)
}

// line leaves out what lies beyond the x axis, and runs along the edge where it lies beyond the y axis.
func (d *drawing) line(points []Point, attributes string) {
	fmt.Fprintf(d, `<polyline %s points="`, attributes)
	for _, p := range points {
		if d.x.shows(p.X) && d.y.usable(p.Y) {
			fmt.Fprintf(d, "%.1f,%.1f ", d.x.pixel(p.X), d.y.pixel(p.Y))
		}
	}
	d.WriteString("\"/>\n")
}

func (d *drawing) dots(points []Point, colour string) {
	radius := 3.5
	if len(points) > 200 {
		radius = 2
	}
	fmt.Fprintf(d, `<g fill="%s" fill-opacity="0.75">`, colour)
	for _, p := range points {
		if d.x.shows(p.X) && d.y.shows(p.Y) {
			fmt.Fprintf(d, `<circle cx="%.1f" cy="%.1f" r="%g"/>`, d.x.pixel(p.X), d.y.pixel(p.Y), radius)
		}
	}
	d.WriteString("</g>\n")
}

func (d *drawing) bars(points []Point, colour string, offset, width float64) {
	base := d.y.pixel(max(0, d.y.Min))
	fmt.Fprintf(d, `<g fill="%s">`, colour)
	for _, p := range points {
		if d.x.shows(p.X) && d.y.usable(p.Y) {
			fmt.Fprintf(d, `<path d="M%.1f %.1fV%.1fH%.1fV%.1[2]fZ"/>`, d.x.pixel(p.X+offset), base, d.y.pixel(p.Y), d.x.pixel(p.X+offset+width))
		}
	}
	d.WriteString("</g>\n")
}

func (d *drawing) legend(i int, s Series) {
	if s.Name == "" {
		return
	}
	y := top + 10 + 20*float64(i)
	if s.Style == Line || s.Style == Dashed {
		fmt.Fprintf(d, `<path d="M%g %gh22" %s/>`, right+16, y, stroke(i, s.Style))
	} else {
		fmt.Fprintf(d, `<rect x="%g" y="%g" width="10" height="10" fill="%s"/>`, right+22, y-5, colour(i))
	}
	d.text(right+44, y+4, "", s.Name)
}
