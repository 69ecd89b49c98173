package jsonfile

import "testing"

func TestErrorsPointAtTheValueOrWhatEnclosesIt(t *testing.T) {
	data := []byte("\ufeff{\"nodes\": [{\"name\": \"é\"},\n {\"name\": \"ü\", \"CPU\": 1}]}")
	for pointer, want := range map[Pointer]string{
		"":             "f:1:1: x",
		"/nodes/0":     "f:1:12: x",
		"/nodes/0/cpu": "f:1:12: x",
		"/nodes/1/cpu": "f:2:16: x",
	} {
		if got := Decode("f", data, "", new(any), func() error { return pointer.Errorf("x") }).Error(); got != want {
			t.Errorf("%q: got %s, want %s", pointer, got, want)
		}
	}
}
