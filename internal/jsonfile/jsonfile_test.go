package jsonfile

import "testing"

func TestErrorsPointAtTheValueOrWhatEnclosesIt(t *testing.T) {
	f, err := New("f", []byte("\ufeff{\"nodes\": [{\"name\": \"é\"},\n {\"name\": \"ü\", \"CPU\": 1}]}"))
	if err != nil {
		t.Fatal(err)
	}
	for pointer, want := range map[string]string{
		"":             "f:1:1: x",
		"/nodes/0":     "f:1:12: x",
		"/nodes/0/cpu": "f:1:12: x",
		"/nodes/1/cpu": "f:2:16: x",
	} {
		if got := f.ErrorAt(f.Locate(pointer), "x").Error(); got != want {
			t.Errorf("%q: got %s, want %s", pointer, got, want)
		}
	}
}
