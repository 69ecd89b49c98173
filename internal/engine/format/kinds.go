package format

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// kinds is the set of the kinds of value that a column has. Sets merge by union, so a column's type does not depend on
// which block, file or node has which value.
type kinds uint64

// Nodes send these to each other: change no bit.
const (
	kindText kinds = 1 << iota
	kindNested
	kindBoolean
	kindTime
	kindInteger
	kindFraction
	// kindExponent is written like 12e5, as an id may be.
	kindExponent
	// kindNonFinite is NaN or an infinity.
	kindNonFinite

	// The rest qualify a number. A kindLong integer would change as a DOUBLE, and a kindHuge one is too large for a BIGINT.
	kindLong
	kindHuge
	// A kindAmount, such as 1.05, -1.5 or 120.5, is no version. A kindPadded, such as 1.10, would lose a zero.
	kindAmount
	kindPadded
	// kindClock qualifies a time that is more than a date.
	kindClock
	// kindInfinite qualifies kindNonFinite. With no number beside it, INF is a word, such as a log's level.
	kindInfinite

	kindNumber = kindInteger | kindFraction | kindExponent
)

// The upper bits are two sets of whole parts, modulo majors: those of numbers like 1.9, and those of numbers like 1.10.
const (
	majors                 = 24
	everyMajor       kinds = 1<<majors - 1
	shortAt, roundAt       = 16, 16 + majors
)

// areVersions reports whether numbers count as 1.9 and 1.10 do. Measurements have a fixed number of decimals, or no last zero.
func (k kinds) areVersions() bool {
	return k&kindAmount == 0 && (k>>shortAt)&(k>>roundAt) != 0
}

// typ returns the narrowest type that keeps every value as it is, or 0 if there is no value.
func (k kinds) typ() batch.Type {
	switch main := k & (kindText | kindBoolean | kindTime | kindNumber); {
	case k&kindNested != 0:
		return batch.JSON
	case k == 0:
		return 0
	case main == kindBoolean:
		return batch.Boolean
	case main == kindTime:
		return batch.Timestamp
	case main&^kindNumber != 0, main == 0 && k&kindInfinite != 0, k&(kindExponent|kindFraction) == kindExponent, k.areVersions():
		return batch.Text
	case k&kindHuge != 0 && main == kindInteger && k&kindNonFinite == 0:
		return batch.HugeInt
	case k&(kindFraction|kindNonFinite) == 0:
		return batch.BigInt
	case k&kindLong != 0:
		return batch.Text
	}
	return batch.Double
}

// kindsOf returns kinds that give a type.
func kindsOf(t batch.Type) kinds {
	switch t {
	case batch.Boolean:
		return kindBoolean
	case batch.Timestamp:
		return kindTime | kindClock
	case batch.BigInt:
		return kindInteger
	case batch.HugeInt:
		return kindInteger | kindHuge | kindLong
	case batch.Double:
		return kindFraction | kindAmount
	}
	return kindText
}

// isPlaceholder recognises what people, spreadsheets and programs write in place of a value.
func isPlaceholder(text []byte) bool {
	var lower [len("undefined")]byte
	if len(text) > len(lower) || len(text) > 0 && text[len(text)-1]-'0' <= 9 {
		return false
	}
	for i, c := range text {
		lower[i] = c
		if c-'A' < 26 {
			lower[i] |= 0x20
		}
	}
	switch string(lower[:len(text)]) {
	case "na", "n/a", "n.a.", "<na>", "null", "(null)", "none", "nil", "<nil>", "nat", "undefined", `\n`,
		"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!":
		return true
	}
	return len(bytes.Trim(text, "-–—?.\u00a0")) == 0
}

// classify returns a value's kinds. doubt is set if it has two readings.
func (d *Decoder) classify(text []byte, cell cellKind) (k kinds, doubt error) {
	switch {
	case isPlaceholder(text):
		return 0, nil
	case cell == jsonOther && (text[0] == '{' || text[0] == '['):
		return kindNested, nil
	case (cell == jsonOther || cell == plain) && (bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false"))):
		return kindBoolean, nil
	}
	times := &d.survey.times
	// Only a pattern can say that a number is a time; a unit would claim every number.
	if len(text) > 10 && text[4] == '-' || strings.Contains(d.format.times.Format, "%") {
		if at, err := times.Read(text); err == nil {
			return classifyTime(text, at), nil
		}
	}
	v, err := d.readFloat(text, cell)
	switch {
	case err == nil:
		return d.classifyNumber(text, cell, v), nil
	case d.layout.Delimiter != 0 && errors.Is(err, scalar.ErrSeparator):
		return kindFraction | kindAmount, err
	}
	if at, err := times.Read(text); (err == nil || errors.Is(err, scalar.ErrOrder)) && !isYearVersion(text) {
		return classifyTime(text, at), err
	}
	return kindText, nil
}

// isYearVersion tells 2026.1.2 from the date 2026.01.02.
func isYearVersion(text []byte) bool {
	return len(text) < len("2026.01.02") && countDigits(text) == 4 && text[4] == '.'
}

func classifyTime(text []byte, at int64) kinds {
	if at%int64(24*time.Hour) != 0 || bytes.IndexByte(text, ':') >= 0 {
		return kindTime | kindClock
	}
	return kindTime
}

// classifyNumber returns the kinds of text that reads as v.
func (d *Decoder) classifyNumber(text []byte, cell cellKind, v float64) kinds {
	if math.IsNaN(v) {
		return kindNonFinite
	} else if math.IsInf(v, 0) {
		return kindNonFinite | kindInfinite
	}
	written := text
	if d.notation.Mark != scalar.Point || !isPlain(text) {
		d.scratch, _ = d.notationOf(cell).Plain(d.scratch[:0], text)
		written = d.scratch
	}
	unsigned := written
	if written[0] == '-' || written[0] == '+' {
		unsigned = written[1:]
	}
	whole := countDigits(unsigned)
	rest := unsigned[whole:]
	switch {
	case whole > 1 && unsigned[0] == '0', written[0] == '+' && len(rest) == 0:
		return kindText // a postcode or a phone number would lose its first character
	case len(rest) == 0:
		return classifyInteger(written, cell, v)
	case rest[0] != '.' && countDigits(rest[1:]) == len(rest)-1 && cell != jsonOther && len(unsigned) == len(written):
		return kindExponent
	case rest[0] != '.' || countDigits(rest[1:]) < len(rest)-1:
		return kindFraction | kindAmount
	case whole > safeDigits && len(bytes.Trim(rest, ".0")) > 0 && strconv.FormatFloat(v, 'f', len(rest)-1, 64) != string(written):
		return kindFraction | kindLong
	}
	k, minor := kindFraction, rest[1:]
	if len(minor) > 1 && minor[len(minor)-1] == '0' {
		k |= kindPadded
	}
	// Nobody types quotes around some prices by hand, so there 2.1 and 1.10 are versions too.
	major := everyMajor
	if cell == plain {
		major = 1 << (uint64(math.Abs(v)) % majors)
	}
	switch {
	case cell == jsonOther, len(unsigned) < len(written), whole == 0, whole > 2 && cell == plain, len(minor) == 0, len(minor) > 2,
		len(minor) == 2 && minor[0] == '0', bytes.IndexByte(text, '.') < 0:
		return k | kindAmount
	case len(minor) == 1:
		return k | major<<shortAt
	case k&kindPadded != 0:
		return k | major<<roundAt
	}
	return k
}

// isPlain reports whether a number has only a point and digits after its first character.
func isPlain(text []byte) bool {
	for _, c := range text[1:] {
		if c-'0' > 9 && c != '.' {
			return false
		}
	}
	return true
}

func classifyInteger(written []byte, cell cellKind, v float64) kinds {
	k := kindInteger
	if len(written) <= safeDigits {
		return k
	}
	if strconv.FormatFloat(v, 'f', -1, 64) != string(written) {
		k |= kindLong
	}
	if _, err := scalar.Int(written); err == nil {
		return k
	}
	// Its writer has put an id in quotes to keep it from being a number.
	if _, err := readHuge(written); err != nil || cell != plain && cell != jsonOther {
		return kindText
	}
	return k | kindHuge
}

// safeDigits is how many digits a DOUBLE always keeps.
const safeDigits = 15

var errHuge = errors.New("is not a whole number of up to 128 bits")

func readHuge(text []byte) (batch.Int128, error) {
	if v, err := scalar.Int(text); err == nil {
		return batch.Widen(v), nil
	}
	const mostDigits = 40
	if len(text) <= mostDigits {
		if n, ok := new(big.Int).SetString(string(text), 10); ok {
			if v, fits := batch.FromBig(n); fits {
				return v, nil
			}
		}
	}
	return batch.Int128{}, errHuge
}
