package scalar

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	_ "time/tzdata" // a node may have no zone files

	"github.com/weirstream/weir/internal/engine/format/swar"
)

var (
	errTime      = errors.New("is not a timestamp: write it like 2026-01-31T09:30:00Z, or set time_format")
	errPattern   = errors.New("does not match time_format")
	errDate      = errors.New("is not a date and time that exists")
	errTimeRange = errors.New("is outside the years 1678 to 2261")
	errRepeated  = errors.New("is ambiguous, because the clocks went back and it came twice: write times with their offset")
	errSkipped   = errors.New("never came in this timezone, because the clocks went forward")
)

// ErrOrder is the error for a date such as 01/02/2026 while the order is unknown.
var ErrOrder = errors.New("is ambiguous, as the day or the month may be first: set time_format, such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'")

var errShortYear = fmt.Errorf("%w, with %%y for a year of two digits", ErrOrder)

// Order says how a date such as 01/02/2026 is read.
type Order uint8

// The orders. The numbers are stored.
const (
	UnknownOrder Order = iota
	DayFirst
	MonthFirst
)

// TimeRules says how a source writes timestamps. The zero value reads every form that has one reading, in UTC.
type TimeRules struct {
	// Zone is for times that give no offset. Nil is UTC.
	Zone *time.Location
	// Format is one that CheckTimeFormat accepts, or empty.
	Format string
	Order  Order
	// Spreadsheet says that a number may be a spreadsheet's count of days.
	Spreadsheet bool
}

// TimeReader reads one column's timestamps. It remembers the last minute, since neighbouring rows mostly share it.
type TimeReader struct {
	Rules TimeRules
	// Now gives the year to dates that have none.
	Now time.Time

	// minute is the start of the RFC 3339 minute that prefix spells, as if in UTC. It is valid if hasMinute.
	prefix    [2]uint64
	minute    int64
	hasMinute bool
	// The same for the form of access logs.
	logMinute      logMinute
	logMinuteValue int64
	hasLogMinute   bool
	// last is the latest text in any other form, and lastValue its reading.
	last      []byte
	lastValue int64
	// offset is the zone's offset for the local times from offsetFrom up to offsetUntil, all in seconds.
	offset, offsetFrom, offsetUntil int64
}

// Reset changes the rules and the clock.
func (r *TimeReader) Reset(rules TimeRules, now time.Time) {
	if rules != r.Rules {
		*r = TimeReader{Rules: rules}
	}
	r.Now, r.last = now, r.last[:0]
}

// Read returns a timestamp in nanoseconds since the Unix epoch.
func (r *TimeReader) Read(text []byte) (int64, error) {
	if len(text) >= 19 && text[4] == '-' && r.Rules.Format == "" {
		if v, ok := r.readRFC3339(text); ok {
			return v, nil
		}
	}
	if len(text) == accessLogSize && r.hasLogMinute {
		if second := pair(text, 18); logMinuteOf(text) == r.logMinute && second < 60 {
			return r.logMinuteValue + int64(second)*1e9, nil
		}
	}
	if len(text) > 0 && bytes.Equal(text, r.last) {
		return r.lastValue, nil
	}
	v, err := r.readOther(text)
	if err == nil {
		r.last, r.lastValue = append(r.last[:0], text...), v
	}
	return v, err
}

// readRFC3339 is a short cut for the commonest form. What it declines, readOther reads or explains.
func (r *TimeReader) readRFC3339(text []byte) (int64, bool) {
	prefix := [2]uint64{swar.Load(text, 0), swar.Load(text, 8)}
	if prefix[0] != r.prefix[0] || prefix[1] != r.prefix[1] || !r.hasMinute {
		s := Stamp{
			Year: pair(text, 0)*100 + pair(text, 2), Month: pair(text, 5), Day: pair(text, 8),
			Hour: pair(text, 11), Minute: pair(text, 14),
		}
		if text[7] != '-' || text[10] != 'T' && text[10] != ' ' || text[13] != ':' || s.Year < 1700 || s.Year > 2200 || !s.exists() {
			return 0, false
		}
		r.prefix, r.minute, r.hasMinute = prefix, s.seconds(), true
	}
	second := pair(text, 17)
	if text[16] != ':' || second > 59 {
		return 0, false
	}
	seconds, nanos, rest := r.minute+int64(second), 0, text[19:]
	if len(rest) > 1 && rest[0] == '.' && isDigit(rest[1]) {
		nanos, rest = cutFraction(rest[1:])
	}
	switch {
	case len(rest) == 1 && rest[0] == 'Z', len(rest) == 0 && r.Rules.Zone == nil:
	case len(rest) == 0 && r.offsetFrom <= seconds && seconds < r.offsetUntil:
		seconds -= r.offset
	case len(rest) == 6 && rest[3] == ':':
		offset, ok := offsetOf(rest[0], pair(rest, 1), pair(rest, 4))
		return (seconds-int64(offset))*1e9 + int64(nanos), ok
	default:
		return 0, false
	}
	return seconds*1e9 + int64(nanos), true
}

func (r *TimeReader) readOther(text []byte) (int64, error) {
	if format := r.Rules.Format; format != "" {
		if unit := slices.Index(countFormats, format); unit >= 0 {
			return r.readCount(text, unit)
		}
		m := matcher{Reading: Reading{Stamp: Stamp{Year: noYear, Month: 1, Day: 1}}}
		if rest, ok := m.match(format, text); !ok || len(rest) > 0 {
			return 0, errPattern
		}
		return r.resolve(m.Stamp)
	}
	if s, ok := accessLogStamp(text); ok {
		v, err := r.resolve(s)
		r.logMinute, r.logMinuteValue = logMinuteOf(text), v-int64(s.Second)*1e9
		r.hasLogMinute = err == nil && s.Year > 1700 && s.Year < 2200
		return v, err
	}
	if d, ok := SplitDecimal(text); ok {
		return r.readEpoch(d)
	}
	s, err := anyStamp(text, r.Rules.Order)
	if err != nil {
		return 0, err
	}
	return r.resolve(s)
}

// resolve gives a stamp the year and zone that it lacks.
func (r *TimeReader) resolve(s Stamp) (int64, error) {
	if s.Year != noYear {
		return r.instant(s, false)
	}
	// The latest year that is not in the future; a week's grace covers a sender's wrong clock or zone.
	horizon := r.Now.Add(7 * day).UTC()
	for s.Year = horizon.Year(); s.Year >= horizon.Year()-8; s.Year-- {
		if s.exists() && s.seconds() <= horizon.Unix() {
			return r.instant(s, true)
		}
	}
	return 0, errDate
}

func (r *TimeReader) instant(s Stamp, maybeLive bool) (int64, error) {
	if !s.exists() {
		return 0, errDate
	}
	seconds := s.seconds() - int64(s.Offset)
	if !s.zoned && r.Rules.Zone != nil {
		var err error
		seconds, err = r.fromLocal(seconds, maybeLive)
		if err != nil {
			return 0, err
		}
	}
	if seconds <= math.MinInt64/1_000_000_000 || seconds >= math.MaxInt64/1_000_000_000 {
		return 0, errTimeRange
	}
	return seconds*1e9 + int64(s.Nanos), nil
}

// fromLocal converts a reading of the zone's clock. Of two instants with that reading, a live one may be told by Now.
func (r *TimeReader) fromLocal(local int64, maybeLive bool) (int64, error) {
	if r.offsetFrom <= local && local < r.offsetUntil {
		return local - r.offset, nil
	}
	offsetAt := func(seconds int64) int64 {
		_, offset := time.Unix(seconds, 0).In(r.Rules.Zone).Zone()
		return int64(offset)
	}
	const daySeconds, nearSeconds = 86400, 600
	before, after := offsetAt(local-daySeconds), offsetAt(local+daySeconds)
	if before == after {
		r.offset, r.offsetFrom, r.offsetUntil = before, local-3600, local+3600
		return local - before, nil
	}
	early, late := offsetAt(local-before) == before, offsetAt(local-after) == after
	if early && late {
		near := func(seconds int64) bool {
			return maybeLive && max(seconds-r.Now.Unix(), r.Now.Unix()-seconds) < nearSeconds
		}
		early, late = near(local-before), near(local-after)
		if early == late {
			return 0, errRepeated
		}
	}
	switch {
	case early:
		return local - before, nil
	case late:
		return local - after, nil
	}
	return 0, errSkipped
}
