package expr

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

const errNotUTF8 problem = "the decoded bytes are not UTF-8 text"

func (t table) addEncodings() {
	t.add("md5", of(text), text, func(c *call) error {
		sum := md5.Sum(c.text(0))
		return c.giveBuilt(hex.AppendEncode(c.out.Bytes, sum[:]))
	}).neverFails()
	t.add("sha1", of(text), text, func(c *call) error {
		sum := sha1.Sum(c.text(0))
		return c.giveBuilt(hex.AppendEncode(c.out.Bytes, sum[:]))
	}).neverFails()
	t.add("sha256", of(text), text, func(c *call) error {
		sum := sha256.Sum256(c.text(0))
		return c.giveBuilt(hex.AppendEncode(c.out.Bytes, sum[:]))
	}).neverFails()
	t.add("hash", of(anyType), integer, func(c *call) error { return c.giveInt(int64(xxhash.Sum64(c.asText(0)) >> 1)) }).neverFails()

	t.add("hex, to_hex", of(text), text, func(c *call) error {
		c.scratch = hex.AppendEncode(c.scratch[:0], c.text(0))
		return c.giveBuilt(appendMapped(c.out.Bytes, c.scratch, toUpper))
	})
	t.add("hex, to_hex", of(integer), text, func(c *call) error {
		c.scratch = strconv.AppendUint(c.scratch[:0], uint64(c.int(0)), 16)
		return c.giveBuilt(appendMapped(c.out.Bytes, c.scratch, toUpper))
	}).neverFails()
	t.add("to_base64, base64", of(text), text, func(c *call) error {
		return c.giveBuilt(base64.StdEncoding.AppendEncode(c.out.Bytes, c.text(0)))
	})
	t.add("from_base64", of(text), text, func(c *call) error {
		out, err := base64.StdEncoding.AppendDecode(c.out.Bytes, c.text(0))
		if err != nil {
			return problem("not base64")
		}
		return c.giveDecoded(out)
	})
	t.add("url_encode", of(text), text, urlEncodeRow)
	t.add("url_decode", of(text), text, urlDecodeRow)
	t.add("format_bytes", of(integer), text, formatBytesRow).neverFails()
}

// giveDecoded is giveBuilt for bytes that may not be text.
func (c *call) giveDecoded(extended []byte) error {
	if !utf8.Valid(extended[len(c.out.Bytes):]) {
		return errNotUTF8
	}
	return c.giveBuilt(extended)
}

func urlEncodeRow(c *call) error {
	out := c.out.Bytes
	for _, b := range c.text(0) {
		if isLetter(b) || isDigit(b) || strings.IndexByte("_-~.", b) >= 0 {
			out = append(out, b)
		} else {
			out = append(out, '%', upperHex[b>>4], upperHex[b&15])
		}
	}
	return c.giveBuilt(out)
}

func urlDecodeRow(c *call) error { return c.giveDecoded(appendUnescaped(c.out.Bytes, c.text(0), '+')) }

// hexByte reads the two hexadecimal digits at the start of s.
func hexByte(s []byte) (byte, bool) {
	var b [1]byte
	if len(s) < 2 {
		return 0, false
	}
	_, err := hex.Decode(b[:], s[:2])
	return b[0], err == nil
}

func formatBytesRow(c *call) error {
	out, size := c.out.Bytes, uint64(c.int(0))
	if c.int(0) < 0 {
		out, size = append(out, '-'), -size
	}
	if size < 1024 {
		out = append(strconv.AppendUint(out, size, 10), " byte"...)
		if size != 1 {
			out = append(out, 's')
		}
		return c.giveBuilt(out)
	}
	prefixes := "KMGTP"
	for size >= 1024*1024 && len(prefixes) > 1 {
		size, prefixes = size/1024, prefixes[1:]
	}
	return c.giveBuilt(append(strconv.AppendUint(out, size/1024, 10), '.', byte('0'+size%1024*10/1024), ' ', prefixes[0], 'i', 'B'))
}
