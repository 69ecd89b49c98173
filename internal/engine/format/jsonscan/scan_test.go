package jsonscan

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func FuzzEqualsJSONText(f *testing.F) {
	for _, seed := range []string{
		` {"a":[1,-0.5e+3,true,false,null],"a":{}} `, `"é\u00e9\ud83d\ude00\/ and more than a word"`, `"\ud83d"`, `"\ude00\ud83d"`, "\"\xed\xa0\x80\"",
		"\"a\tb\"", `"\x"`, `"\u12g4"`, `01`, `1.`, `-`, `1e`, `[1,]`, `{"a"}`, `{"a":1,}`, `[1}`, `nul`, `1 2`, ``, `"open`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) > MaxDepth {
			t.Skip("may nest too deeply")
		}
		duplicates := jsontext.AllowDuplicateNames(true)
		want := jsontext.Value(input).IsValid(duplicates)
		// What lies past the end must make no difference.
		for _, beyond := range []string{"", `"]}"]}"]}`, "000000000"} {
			roomy := append(bytes.Clone(input), beyond...)
			if Valid(roomy[:len(input):len(roomy)]) != want {
				t.Fatalf("%q before %q: jsontext says %v", input, beyond, want)
			}
		}
		if want && !jsontext.Value(Compact(nil, input)).IsValid(duplicates) {
			t.Errorf("%q compacts to %q", input, Compact(nil, input))
		}
		if text, err := jsontext.AppendUnquote(nil, input); err == nil && !bytes.Equal(Unescape(nil, input[1:len(input)-1]), text) {
			t.Errorf("%q should unescape to %q", input, text)
		}
		if text, err := jsontext.AppendUnquote(nil, Quote(nil, input)); err != nil || string(text) != string([]rune(string(input))) {
			t.Errorf("%q is quoted as %q", input, Quote(nil, input))
		}
	})
}
