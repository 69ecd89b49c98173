package expr

import (
	"strings"
	"time"
	_ "time/tzdata" // a node may have no zone files
)

const errZone problem = "the time zone is not an IANA name, such as 'UTC' or 'Asia/Tokyo'"

// prepareZones makes convert_tz, which gives what the clock in one zone reads when the clock in another reads the value.
func prepareZones(args []*Expr) rowFunc {
	fromName, _ := args[1].constantText()
	toName, _ := args[2].constantText()
	from, to := loadZone(fromName), loadZone(toName)
	if from == nil || to == nil {
		fail("a time zone must be a constant IANA name, such as 'UTC' or 'Asia/Tokyo'")
	}
	return func(c *call) error {
		at := whenClockReads(civil(c.int(0)), from)
		return c.giveChecked(instant(at.Add(offsetAt(at, to))))
	}
}

// whenClockReads takes the later of a time that the clocks repeat, and the earlier offset for one that they skip.
func whenClockReads(wall time.Time, zone *time.Location) time.Time {
	at := wall.Add(-offsetAt(wall.Add(24*time.Hour), zone))
	if !at.Add(offsetAt(at, zone)).Equal(wall) {
		return wall.Add(-offsetAt(wall.Add(-24*time.Hour), zone))
	}
	return at
}

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// loadZone returns nil for a name that is unknown.
func loadZone(name string) *time.Location {
	switch strings.ToUpper(name) {
	case "", "LOCAL", "LOCALTIME", "POSIXRULES": // these would differ from node to node
		return nil
	case "PST":
		name = "America/Los_Angeles"
	case "JST":
		name = "Asia/Tokyo"
	}
	for _, spelling := range []string{name, capitalized(name), strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil {
			return zone
		}
	}
	return nil
}

// capitalized spells a name as most zones are spelled, such as America/New_York.
func capitalized(name string) string {
	letters := []byte(strings.ToLower(name))
	for i, b := range letters {
		if isLetter(b) && (i == 0 || !isLetter(letters[i-1])) {
			letters[i] = b &^ 0x20
		}
	}
	return string(letters)
}

// inZone returns the instant at which the clocks of the named zone read a time. With no name, they are UTC's.
func (c *call) inZone(m moment, name []byte) (int64, error) {
	wall, err := m.timestamp()
	if err != nil || len(name) == 0 {
		return wall, err
	}
	zone, known := c.zones[string(name)]
	if !known {
		if c.zones == nil {
			c.zones = map[string]*time.Location{}
		}
		zone = loadZone(string(name))
		c.zones[string(name)] = zone
	}
	if zone == nil {
		return 0, errZone
	}
	if t, ok := instant(whenClockReads(civil(wall), zone)); ok {
		return t, nil
	}
	return 0, errTimeRange
}
