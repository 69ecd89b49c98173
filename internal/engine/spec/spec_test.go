package spec

import (
	"errors"
	"testing"
	"time"
)

func TestUnits(t *testing.T) {
	for text, want := range map[string]float64{"64kbit": 8000, "1Mbit": 125000, "2MB/s": 2e6, "1.5 Mbps": 187500, "2": 0, "2MB": 0, "0kbit": 0} {
		if got, err := ParseRate(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("ParseRate(%q) = %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]int64{"1GB": 1e9, "64KiB": 65536, "500": 500, "1x": 0, "-1MB": 0} {
		if got, err := ParseSize(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("ParseSize(%q) = %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]time.Duration{"5s": 5 * time.Second, "2d": 48 * time.Hour, "5": 0, "-1s": 0} {
		if got, err := ParseDuration(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("ParseDuration(%q) = %v, %v", text, got, err)
		}
	}
	if got := FormatSize(1_234_000); got != "1.2 MB" {
		t.Errorf("FormatSize = %q", got)
	}
}

func TestSelector(t *testing.T) {
	labels := map[string]string{"role": "pop", "zone": "eu"}
	for text, want := range map[string]bool{
		"*": true, "role=pop, zone=eu": true, "name=fra": true, "role=shop": false, "name=ams": false,
		"role!=pop": false, "role = pop, zone != us": true, "name!=fra": false, "rack!=1": true, "role=pop (old)": false,
		"name in (ams, fra)": true, "zone IN(us,eu) , role=pop": true, "zone in (us, eu), role=shop": false, "role=pop, zone in (us)": false,
		"rack in (1, 2)": false, "rack not in (1, 2)": true, "zone in (eu), name NOT IN (ams, fra)": false,
	} {
		selector, err := ParseSelector(text)
		if err != nil || selector.Matches("fra", labels) != want {
			t.Errorf("%q: want %v, error %v", text, want, err)
		}
	}
	for _, text := range []string{
		"", "pop", "role=pop,", "role!=", "!=pop", "role==pop", "role!==pop", "role<>pop", "role!='pop'", "role!=(pop)", "role!=a,b",
		"role in ()", "role in (a,)", "role in (a, b", "role in a", "in (a)", "role in (a) zone=eu", "role in ('a', 'b')", "role in (a=b)",
	} {
		if _, err := ParseSelector(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestMisspeltOptionIsBlamedBeforeTheMissingOne(t *testing.T) {
	r := Options{"pth": "a.csv"}.Reader()
	r.Required("path", "data.csv")
	var fault *OptionError
	if !errors.As(r.Done(), &fault) || fault.Key != "pth" || fault.Message != "unknown option pth; did you mean path?" {
		t.Fatalf("got %+v", fault)
	}
}
