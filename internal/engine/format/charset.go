package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/weirstream/weir/internal/engine/spec"
)

const (
	utf16LE = "utf-16le"
	utf16BE = "utf-16be"
	bom     = "\xef\xbb\xbf"
)

// readEncoding returns "" for UTF-8, which is also what to assume when a file's head shows no other.
func readEncoding(r *spec.OptionReader) string {
	name := r.Choice("encoding", "", append([]string{"utf-8", "utf-16", utf16LE, utf16BE}, slices.Sorted(maps.Keys(codePages))...)...)
	if name == "utf-8" || name == "utf-16" {
		return ""
	}
	return name
}

// Files said to be Latin-1 are mostly Windows-1252, which is a superset of it.
var codePages = map[string]*charmap.Charmap{
	"latin-1": charmap.Windows1252, "latin1": charmap.Windows1252, "iso-8859-1": charmap.Windows1252, "iso-8859-15": charmap.ISO8859_15,
	"windows-1250": charmap.Windows1250, "windows-1251": charmap.Windows1251, "windows-1252": charmap.Windows1252,
}

// sniffEncoding returns the encoding of a file, and the size of its byte order mark.
func sniffEncoding(head []byte, declared string) (encoding string, mark int) {
	switch {
	case bytes.HasPrefix(head, []byte(bom)):
		return "", len(bom)
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		return utf16LE, 2
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		return utf16BE, 2
	case declared != "" || len(head) < 4:
		return declared, 0
	case head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		return utf16LE, 0
	case head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		return utf16BE, 0
	}
	return "", 0
}

func (l *Layout) wide() bool { return l.Encoding == utf16LE || l.Encoding == utf16BE }

func (l *Layout) unit(raw []byte) rune {
	if l.Encoding == utf16BE {
		return rune(binary.BigEndian.Uint16(raw))
	}
	return rune(binary.LittleEndian.Uint16(raw))
}

// text returns raw as UTF-8 with line feeds. That is raw itself if it needs no change, and else is built in *scratch.
func (l *Layout) text(scratch *[]byte, raw []byte) []byte {
	if l.Encoding == "" && !l.CR {
		return raw[:len(raw):len(raw)]
	}
	out := (*scratch)[:0]
	switch {
	case l.wide():
		for ; len(raw) >= 2; raw = raw[2:] {
			r := l.unit(raw)
			if utf16.IsSurrogate(r) && len(raw) >= 4 {
				r = utf16.DecodeRune(r, l.unit(raw[2:]))
				if r != utf8.RuneError {
					raw = raw[2:]
				}
			}
			out = utf8.AppendRune(out, r)
		}
	case l.Encoding != "":
		page := codePages[l.Encoding]
		for _, c := range raw {
			out = utf8.AppendRune(out, page.DecodeByte(c))
		}
	default:
		out = append(out, raw...)
	}
	for i := 0; l.CR && i < len(out); i++ {
		if out[i] == '\r' {
			out[i] = '\n'
		}
	}
	*scratch = out
	return out
}

// rawSize returns how many bytes of input gave this text.
func (l *Layout) rawSize(text []byte) int {
	if l.Encoding == "" {
		return len(text)
	}
	if !l.wide() {
		return utf8.RuneCount(text)
	}
	size := 0
	for _, c := range text {
		if c >= 0xf0 {
			size += 4
		} else if utf8.RuneStart(c) {
			size += 2
		}
	}
	return size
}

// appendRepaired appends text with each byte that is not UTF-8 written as \xNN, as web servers do.
func appendRepaired(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			dst = fmt.Appendf(dst, `\x%02X`, text[0])
		} else {
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

// refuseBinary names the kinds of file that people mistake for text.
func refuseBinary(head []byte) error {
	for _, kind := range [...]struct{ magic, advice string }{
		{"PK\x03\x04", "a zip archive or an Excel workbook: unpack it, or save it as CSV"},
		{"\xd0\xcf\x11\xe0", "an Excel workbook: save it as CSV"},
		{"PAR1\x15", "Parquet: export it as CSV or JSON lines"},
		{"SQLite format 3\x00", "an SQLite database: export it as CSV or JSON lines"},
		{"\x1f\x8b\x08", "compressed with gzip: unpack it, or end its name in .gz"},
		{"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it"},
		{"\xfd7zXZ\x00", "compressed with xz: unpack it"},
		{"BZh91AY", "compressed with bzip2: unpack it"},
		{"\xff\xfe\x00\x00", "UTF-32: save it as UTF-8"},
		{"\x00\x00\xfe\xff", "UTF-32: save it as UTF-8"},
	} {
		if bytes.HasPrefix(head, []byte(kind.magic)) {
			return fmt.Errorf("the input is %s", kind.advice)
		}
	}
	return nil
}
