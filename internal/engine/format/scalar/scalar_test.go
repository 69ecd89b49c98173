package scalar

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestTimes(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for rules, cases := range map[TimeRules]map[string]string{
		{}: {
			"2026-01-31T09:30:00Z": "2026-01-31T09:30:00Z", "2026-01-31 09:30:00.123456789123": "2026-01-31T09:30:00.123456789Z",
			"2026-01-31t09:30:00z": "2026-01-31T09:30:00Z", "2026-01-31T09:30:00+05:30": "2026-01-31T04:00:00Z",
			"2026-01-31 09:30:00,5-0100": "2026-01-31T10:30:00.5Z", "2026-01-31 09:30+01": "2026-01-31T08:30:00Z",
			"2026-01-31 09:30:00 +0100 CET": "2026-01-31T08:30:00Z", "2026-01-31": "2026-01-31T00:00:00Z",
			"2026/1/31 12:05 AM": "2026-01-31T00:05:00Z", "31.01.2026 09:30": "2026-01-31T09:30:00Z",
			"17/Nov/2013:06:31:30 -0500": "2013-11-17T11:31:30Z", "Sat, 31 Jan 2026 09:30:00 GMT": "2026-01-31T09:30:00Z",
			"January 31, 2026": "2026-01-31T00:00:00Z", "2016-12-31T23:59:60Z": "2017-01-01T00:00:00Z",
			"1767225600": "2026-01-01T00:00:00Z", "1767225600123": "2026-01-01T00:00:00.123Z", "1.7672256e9": "2026-01-01T00:00:00Z",
			"1767225600123456": "2026-01-01T00:00:00.123456Z", "15": "1970-01-01T00:00:15Z", "-1.5": "1969-12-31T23:59:58.5Z",
			"20260131": errCompact.Error(), "01/02/2026": ErrOrder.Error(), "2026-02-29T00:00:00Z": errDate.Error(),
			"2026-01-31T24:00:00Z": errDate.Error(), "0001-01-01T00:00:00Z": errTimeRange.Error(), "99999999999": errTimeRange.Error(),
			"2026-01-31 09:30:00 CST": errTime.Error(), "2026-01-31T09:30:00Zx": errTime.Error(), "2026-01-31T09:30:00+25:00": errTime.Error(),
			"": errTime.Error(), "01/02/26": errShortYear.Error(), "40/50/26": errTime.Error(), "Jan 2026": errTime.Error(),
		},
		{Zone: berlin}: {
			"2026-01-31 09:30:00": "2026-01-31T08:30:00Z", "2026-07-31 09:30:00": "2026-07-31T07:30:00Z", "2026-07-31 09:30:00Z": "2026-07-31T09:30:00Z",
			"2026-03-29 01:59:59": "2026-03-29T00:59:59Z", "2026-03-29 02:30:00": errSkipped.Error(), "2026-03-29 03:00:00": "2026-03-29T01:00:00Z",
			"2026-10-25 02:30:00": errRepeated.Error(), "2026-10-25 03:00:00": "2026-10-25T02:00:00Z", "Oct 25 02:30:00": "2026-10-25T01:30:00Z",
		},
		{Format: "%F %p %I:%M"}:             {"2026-01-31 PM 3:04": "2026-01-31T15:04:00Z", "2026-01-31 AM 12:04": "2026-01-31T00:04:00Z"},
		{Format: "%m/%d/%y %I:%M:%S.%f %p"}: {"1/2/26 12:00:01.5 pm": "2026-01-02T12:00:01.5Z", "2026-01-31T09:30:00Z": errPattern.Error()},
		{Format: "%Y%m%d"}:                  {"20260131": "2026-01-31T00:00:00Z"},
		{Format: "epoch_ms"}:                {"1500": "1970-01-01T00:00:01.5Z"},
		{Format: "excel"}:                   {"46023.5": "2026-01-01T12:00:00Z"},
	} {
		r := TimeReader{Rules: rules, Now: time.Date(2026, 10, 25, 1, 30, 2, 0, time.UTC)}
		for text, want := range cases {
			for range 2 { // the second reading is from memory
				v, err := r.Read([]byte(text))
				got := time.Unix(0, v).UTC().Format(time.RFC3339Nano)
				if err != nil {
					got = err.Error()
				}
				if got != want {
					t.Errorf("%q: got %s, want %s", text, got, want)
				}
			}
		}
	}
}

func FuzzTimesEqualTheStandardLibrary(f *testing.F) {
	f.Add("2026-01-31T09:30:00.5+01:00", "2026-01-31T09:30:61Z")
	f.Add("17/Nov/2013:06:31:30 -0500", "1/2/2026 1:00 PM")
	f.Add("17/Nov/2013:06:31:30 -0500", "17/Nov/2013:06:31:07 -0500")
	f.Add("17/Nov/2013:06:31:30 -0500", "17/Nov/2013:06:31:07 -0400")
	f.Fuzz(func(t *testing.T, first, second string) {
		var r TimeReader
		for _, text := range []string{first, second} {
			got, err := r.Read([]byte(text))
			if slow, slowErr := new(TimeReader).readOther([]byte(text)); (err == nil) != (slowErr == nil) || err == nil && got != slow {
				t.Errorf("%q: %d, %v by the short cut, but %d, %v", text, got, err, slow, slowErr)
			}
			for _, layout := range []string{time.RFC3339Nano, "02/Jan/2006:15:04:05 -0700"} {
				want, fault := time.Parse(layout, text)
				if fault == nil && err == nil && got != want.UnixNano() {
					t.Errorf("%q: got %d, want %d", text, got, want.UnixNano())
				}
			}
		}
	})
}

func FuzzNumbersAreExact(f *testing.F) {
	for _, seed := range []string{
		"0", "-0", "12345678", "1234567x", "9223372036854775807", "9223372036854775808", "-9223372036854775808", "1.50e1", "1e-1", "1e19",
		"0.1", ".5", "5.", ".", "-", "1.2.3", "0x10", "1_000", "1e999", "+7", "123456789012.345",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		roomy := append([]byte(text), "99999999"...)[:len(text)]
		want, fault := strconv.ParseFloat(text, 64)
		decimal := fault == nil && !strings.ContainsAny(text, "xX_")
		if got, err := Float(roomy); (err == nil) != decimal || decimal && math.Float64bits(got) != math.Float64bits(want) {
			t.Errorf("Float(%q) = %v, %v", text, got, err)
		}
		if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); len(exponent) > 4 {
			return
		}
		exact, ok := new(big.Rat).SetString(text)
		whole := decimal && ok && exact.IsInt() && exact.Num().IsInt64()
		if got, err := Int(roomy); (err == nil) != whole || whole && got != exact.Num().Int64() {
			t.Errorf("Int(%q) = %v, %v", text, got, err)
		}
		if got, ok := Digits(roomy); ok && (!whole || got != exact.Num().Int64()) {
			t.Errorf("Digits(%q) = %v", text, got)
		}
	})
}

func TestIntervals(t *testing.T) {
	for text, want := range map[string]string{
		"1m30s": "00:01:30", "2 days 01:30:00.5": "2 days 01:30:00.5", "-1 day -00:00:01": "-1 day -00:00:01", "1.5 hours": "01:30:00",
		"250 ms": "00:00:00.25", "1 month": "", "5": "", "": "", "200000 days": "", "1m seconds": "",
	} {
		v, err := Interval([]byte(text))
		if got := string(AppendInterval(nil, v)); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q: got %s, %v; want %q", text, got, err, want)
		}
	}
}

func TestNotations(t *testing.T) {
	notations := []Notation{{}, {Point, true}, {Comma, false}, {Comma, true}, {Either, false}}
	for text, want := range map[string]string{
		"1,234": "[? 1234 1.234 1.234 ?]", "1.234": "[1.234 1.234 ? 1234 ?]", "0,125": "[? ? 0.125 0.125 0.125]",
		"1.234,5": "[? ? 1234.5 1234.5 1234.5]", "−1'234": "[-1234 -1234 -1234 -1234 -1234]", "1,2,3": "[1,2,3 1,2,3 1,2,3 1,2,3 1,2,3]",
	} {
		var got []string
		for _, n := range notations {
			if plain, err := n.Plain(nil, []byte(text)); err != nil {
				got = append(got, "?")
			} else {
				got = append(got, string(plain))
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", text, got, want)
		}
	}
}
