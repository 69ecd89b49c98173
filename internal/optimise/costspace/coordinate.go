// Package costspace gives every node a coordinate whose distance to another predicts their round
// trip, so that a node can compare hosts that it has never measured.
//
// A coordinate is a point, a height and a load. The point models the core of the network, and the
// height the access link that every packet crosses (Dabek et al., Vivaldi, SIGCOMM 2004). The load
// pushes a busy node away from all others (Pietzuch et al., ICDE 2006). Lengths are milliseconds.
//
// The package does no I/O and reads no clock.
package costspace

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"time"
)

// Dimensions is the number of latency dimensions.
const Dimensions = 8

const (
	// maxMillis bounds every length in a valid coordinate.
	maxMillis = 60_000
	// settledSamples is how many samples a coordinate needs before it is worth relying on.
	settledSamples = 60
	// fullLoadMillis is how far a fully loaded node stands from an idle one.
	fullLoadMillis = 100

	formatVersion = 1
	// EncodedSize is the length of the binary form: a version byte, then the point, height,
	// confidence and load as little-endian float32, then a byte of samples.
	EncodedSize = 1 + 4*fieldCount + 1
	fieldCount  = Dimensions + 3
)

// Point is a position in the latency dimensions.
type Point [Dimensions]float64

// Distance is the straight-line distance between two points.
func (p *Point) Distance(q *Point) float64 { return math.Sqrt(p.SquaredDistance(q)) }

// SquaredDistance is the square of Distance. Searches spend most of their time here, so it is unrolled.
func (p *Point) SquaredDistance(q *Point) float64 {
	_ = (*[8]float64)(p) // the terms below must cover every dimension
	a, b, c, d := p[0]-q[0], p[1]-q[1], p[2]-q[2], p[3]-q[3]
	e, f, g, h := p[4]-q[4], p[5]-q[5], p[6]-q[6], p[7]-q[7]
	return (a*a + b*b) + (c*c + d*d) + ((e*e + f*f) + (g*g + h*h))
}

// Coordinate is a node's place in the cost space. The zero value is an idle node that has measured nothing.
type Coordinate struct {
	Point  Point   `json:"point"`
	Height float64 `json:"height"`
	// Confidence is one minus the typical relative error of its estimates, from 0 to 1.
	Confidence float64 `json:"confidence"`
	// Load is the share of the node's capacity in use, from 0 to 1.
	Load float64 `json:"load"`
	// Samples counts the round trips that it has learned from, up to 255.
	Samples uint8 `json:"samples"`
}

// Estimate predicts the round trip to another node. Load plays no part.
func (c Coordinate) Estimate(other Coordinate) time.Duration {
	return time.Duration(c.Millis(&other) * float64(time.Millisecond))
}

// Millis is Estimate in milliseconds.
func (c *Coordinate) Millis(other *Coordinate) float64 {
	return c.Point.Distance(&other.Point) + c.Height + other.Height
}

// LoadMillis is the length of the load dimension. Squaring leaves lightly loaded nodes alike.
func (c *Coordinate) LoadMillis() float64 { return fullLoadMillis * c.Load * c.Load }

// WithLoad returns the coordinate at another load, which it clamps to [0, 1].
func (c Coordinate) WithLoad(load float64) Coordinate {
	c.Load = 0
	if load > 0 {
		c.Load = min(load, 1)
	}
	return c
}

// Settled reports whether the coordinate has learned from enough samples to rely on.
func (c Coordinate) Settled() bool { return c.Samples >= settledSamples }

// Validate refuses a coordinate with a value that is not finite or is out of range.
func (c *Coordinate) Validate() error {
	for _, x := range c.Point {
		if !(math.Abs(x) <= maxMillis) {
			return fmt.Errorf("invalid coordinate: a position of %v ms", x)
		}
	}
	switch {
	case !(c.Height >= 0 && c.Height <= maxMillis):
		return fmt.Errorf("invalid coordinate: a height of %v ms", c.Height)
	case !(c.Confidence >= 0 && c.Confidence <= 1):
		return fmt.Errorf("invalid coordinate: a confidence of %v", c.Confidence)
	case !(c.Load >= 0 && c.Load <= 1):
		return fmt.Errorf("invalid coordinate: a load of %v", c.Load)
	}
	return nil
}

func (c *Coordinate) fields() [fieldCount]*float64 {
	fields := [fieldCount]*float64{Dimensions: &c.Height, &c.Confidence, &c.Load}
	for d := range c.Point {
		fields[d] = &c.Point[d]
	}
	return fields
}

// AppendBinary appends EncodedSize bytes. It never fails.
func (c Coordinate) AppendBinary(b []byte) ([]byte, error) {
	b = append(b, formatVersion)
	for _, field := range c.fields() {
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(*field)))
	}
	return append(b, c.Samples), nil
}

// UnmarshalBinary decodes and validates. On an error, c is unchanged.
func (c *Coordinate) UnmarshalBinary(b []byte) error {
	if len(b) > 0 && b[0] != formatVersion {
		return fmt.Errorf("invalid coordinate: unknown format version %d", b[0])
	}
	if len(b) != EncodedSize {
		return fmt.Errorf("invalid coordinate: %d bytes, not %d", len(b), EncodedSize)
	}
	decoded := Coordinate{Samples: b[EncodedSize-1]}
	for i, field := range decoded.fields() {
		*field = float64(math.Float32frombits(binary.LittleEndian.Uint32(b[1+4*i:])))
	}
	return c.setIfValid(decoded)
}

// UnmarshalJSON decodes and validates. On an error, c is unchanged.
func (c *Coordinate) UnmarshalJSON(text []byte) error {
	type unchecked Coordinate
	var decoded unchecked
	if err := json.Unmarshal(text, &decoded); err != nil {
		return fmt.Errorf("invalid coordinate: %w", err)
	}
	return c.setIfValid(Coordinate(decoded))
}

func (c *Coordinate) setIfValid(decoded Coordinate) error {
	if err := decoded.Validate(); err != nil {
		return err
	}
	*c = decoded
	return nil
}
