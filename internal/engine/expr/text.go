package expr

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

func (t table) addText() {
	t.add("length, len, char_length, character_length", of(text), integer, func(c *call) error { return c.giveInt(characters(c.text(0))) }).neverFails()
	t.add("strlen", of(text), integer, func(c *call) error { return c.giveInt(int64(len(c.text(0)))) }).neverFails()
	t.add("lower, lcase", of(text), text, mapRow(unicode.ToLower)).neverFails()
	t.add("upper, ucase", of(text), text, mapRow(toUpper)).neverFails()
	t.add("||", of(anyType, anyType), text, concatRow)
	t.add("concat", of(anyType), text, concatRow).variadic().seesNulls()
	t.add("concat_ws", of(text, anyType), text, concatSeparatedRow).variadic().seesNulls()

	t.add("contains", of(text, text), boolean, testRow(bytes.Contains)).neverFails()
	t.add("starts_with, prefix, ^@", of(text, text), boolean, testRow(bytes.HasPrefix)).neverFails()
	t.add("ends_with, suffix", of(text, text), boolean, testRow(bytes.HasSuffix)).neverFails()
	t.add("strpos, instr, position", of(text, text), integer, func(c *call) error {
		if at := bytes.Index(c.text(0), c.text(1)); at >= 0 {
			return c.giveInt(characters(c.text(0)[:at]) + 1)
		}
		return c.giveInt(0)
	}).neverFails()

	t.add("substr, substring", of(text, integer, integer), text, substrRow).optional(1).neverFails()
	t.add("left", of(text, integer), text, func(c *call) error {
		s, n := c.text(0), c.int(1)
		if n < 0 {
			n += characters(s)
		}
		return c.giveText(substring(s, 0, n))
	}).neverFails()
	t.add("right", of(text, integer), text, func(c *call) error {
		s, n := c.text(0), max(c.int(1), -farthest)
		return c.giveText(substring(s, characters(s)*bit(n >= 0)-n, farthest))
	}).neverFails()
	t.add("split_part", of(text, text, integer), text, splitPartRow).neverFails()
	t.add("trim", of(text, text), text, trimRow(true, true)).optional(1).neverFails()
	t.add("ltrim", of(text, text), text, trimRow(true, false)).optional(1).neverFails()
	t.add("rtrim", of(text, text), text, trimRow(false, true)).optional(1).neverFails()

	t.add("lpad", of(text, integer, text), text, padRow(true))
	t.add("rpad", of(text, integer, text), text, padRow(false))
	t.add("repeat", of(text, integer), text, repeatRow)
	t.add("replace", of(text, text, text), text, replaceRow)
	t.add("translate", of(text, text, text), text, translateRow)
	t.add("reverse", of(text), text, reverseRow).neverFails()
	t.add("ascii", of(text), integer, codePointRow(0)).neverFails()
	t.add("unicode, ord", of(text), integer, codePointRow(-1)).neverFails()
	t.add("chr", of(integer), text, func(c *call) error {
		if v := c.int(0); v != int64(rune(v)) || !utf8.ValidRune(rune(v)) {
			return problem("not a Unicode code point")
		}
		return c.giveBuilt(utf8.AppendRune(c.out.Bytes, rune(c.int(0))))
	})
}

// farthest is past the end of any text, and small enough to add without overflow.
const farthest = 1 << 60

func characters(s []byte) int64 { return int64(utf8.RuneCountInString(view(s))) }

// offsetOf returns where the character after the first n starts.
func offsetOf(s []byte, n int64) int {
	if n >= int64(len(s)) {
		return len(s)
	}
	for at := range view(s) {
		n--
		if n < 0 {
			return at
		}
	}
	return len(s)
}

// substring returns the characters from start up to end, which count from 0 and may lie outside the text.
func substring(s []byte, start, end int64) []byte {
	start = max(start, 0)
	if end <= start {
		return nil
	}
	s = s[offsetOf(s, start):]
	return s[:offsetOf(s, end-start)]
}

func substrRow(c *call) error {
	s := c.text(0)
	start, length := min(max(c.int(1), -farthest), farthest), min(max(c.intOr(2, 2*farthest), -farthest), 2*farthest)
	if start < 0 {
		start += characters(s) + 1
	}
	return c.giveText(substring(s, start-1+min(length, 0), start-1+max(length, 0)))
}

func toUpper(r rune) rune {
	if r == 'ß' {
		return 'ẞ' // as DuckDB has it
	}
	return unicode.ToUpper(r)
}

func appendMapped(dst, s []byte, change func(rune) rune) []byte {
	for _, r := range view(s) {
		dst = utf8.AppendRune(dst, change(r))
	}
	return dst
}

func mapRow(change func(rune) rune) rowFunc {
	var ascii [utf8.RuneSelf]byte
	for b := range ascii {
		ascii[b] = byte(change(rune(b)))
	}
	return func(c *call) error {
		out, s := c.out.Bytes, c.text(0)
		for i, b := range s {
			if b >= utf8.RuneSelf {
				return c.giveBuilt(appendMapped(out, s[i:], change))
			}
			out = append(out, ascii[b])
		}
		return c.giveBuilt(out)
	}
}

func testRow(test func(s, part []byte) bool) rowFunc {
	return func(c *call) error { return c.giveBool(test(c.text(0), c.text(1))) }
}

func concatRow(c *call) error { return c.giveJoined(0, nil) }

func concatSeparatedRow(c *call) error {
	if c.null(0) {
		return c.giveNull()
	}
	return c.giveJoined(1, c.text(0))
}

// giveJoined joins the arguments from first on that are not NULL.
func (c *call) giveJoined(first int, separator []byte) error {
	var before []byte
	for k := first; k < len(c.args) && !c.overgrown(); k++ {
		if !c.null(k) {
			c.out.Bytes, before = c.appendText(append(c.out.Bytes, before...), k), separator
		}
	}
	return c.giveBuilt(c.out.Bytes)
}

// cutField is like bytes.Cut, but an empty separator stands between characters.
func cutField(s, separator []byte) (field, rest []byte, more bool) {
	if len(separator) > 0 {
		return bytes.Cut(s, separator)
	}
	_, size := utf8.DecodeRune(s)
	return s[:size], s[size:], size < len(s)
}

func splitPartRow(c *call) error {
	rest, separator, n := c.text(0), c.text(1), c.int(2)
	if n < 0 && len(separator) == 0 {
		n += characters(rest) + 1
	} else if n < 0 {
		n += int64(bytes.Count(rest, separator)) + 2
	}
	var field []byte
	for more := true; n > 0 && more; n-- {
		field, rest, more = cutField(rest, separator)
	}
	if n != 0 {
		return c.giveText(nil)
	}
	return c.giveText(field)
}

func trimRow(left, right bool) rowFunc {
	return func(c *call) error {
		unwanted := func(r rune) bool {
			if len(c.args) == 1 {
				return r == ' ' || r >= utf8.RuneSelf && unicode.Is(unicode.Zs, r)
			}
			return bytes.ContainsRune(c.text(1), r)
		}
		s := c.text(0)
		if left {
			s = bytes.TrimLeftFunc(s, unwanted)
		}
		if right {
			s = bytes.TrimRightFunc(s, unwanted)
		}
		return c.giveText(s)
	}
}

func padRow(left bool) rowFunc {
	return func(c *call) error {
		length, fill := max(c.int(1), 0), c.text(2)
		s := substring(c.text(0), 0, length)
		missing := length - characters(s)
		switch {
		case missing > 0 && len(fill) == 0:
			return problem("the padding is empty")
		case !c.fits(length):
			return errTooLong
		}
		out := c.out.Bytes
		if !left {
			out, s = append(out, s...), nil
		}
		for each := characters(fill); missing > 0; missing -= each {
			out = append(out, substring(fill, 0, missing)...)
		}
		return c.giveBuilt(append(out, s...))
	}
}

func repeatRow(c *call) error {
	s := c.text(0)
	size, ok := multiply(int64(len(s)), max(c.int(1), 0))
	if !ok || !c.fits(size) {
		return errTooLong
	}
	for ; size > 0; size -= int64(len(s)) {
		c.out.Bytes = append(c.out.Bytes, s...)
	}
	return c.giveBuilt(c.out.Bytes)
}

func replaceRow(c *call) error {
	rest, old := c.text(0), c.text(1)
	for len(old) > 0 && !c.overgrown() {
		before, after, found := bytes.Cut(rest, old)
		if !found {
			break
		}
		c.out.Bytes, rest = append(append(c.out.Bytes, before...), c.text(2)...), after
	}
	return c.giveBuilt(append(c.out.Bytes, rest...))
}

func translateRow(c *call) error {
	out, from := c.out.Bytes, c.text(1)
	for _, r := range view(c.text(0)) {
		if at := bytes.IndexRune(from, r); at < 0 {
			out = utf8.AppendRune(out, r)
		} else {
			n := characters(from[:at])
			out = append(out, substring(c.text(2), n, n+1)...)
		}
	}
	return c.giveBuilt(out)
}

// reverseRow keeps together what is seen as one character, such as a letter and its accent.
func reverseRow(c *call) error {
	s := c.text(0)
	out := append(c.out.Bytes, s...)
	reversed := out[len(out)-len(s):]
	if characters(s) == int64(len(s)) {
		slices.Reverse(reversed)
		return c.giveBuilt(out)
	}
	for state := -1; len(s) > 0; {
		var cluster []byte
		cluster, s, _, state = uniseg.FirstGraphemeCluster(s, state)
		copy(reversed[len(s):], cluster)
	}
	return c.giveBuilt(out)
}

func codePointRow(ifEmpty int64) rowFunc {
	return func(c *call) error {
		if r, size := utf8.DecodeRune(c.text(0)); size > 0 {
			return c.giveInt(int64(r))
		}
		return c.giveInt(ifEmpty)
	}
}
