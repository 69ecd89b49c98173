package expr

import (
	"bytes"
	"net/url"
	"strings"
	"unicode/utf8"
)

func (t table) addURLs() {
	t.add("url_host", of(text), text, urlHostRow).neverFails()
	t.add("url_path", of(text), text, urlPathRow).neverFails()
	t.add("url_query", of(text, text), text, urlQueryRow).neverFails()
}

// splitURL cuts up a URL, or a request's target. url.Parse would refuse the whole for one bad escape, and would take the
// host of example.com/a for a path, and the path //login.php for a host.
func splitURL(s []byte) (authority, path, query []byte) {
	s, _, _ = bytes.Cut(bytes.TrimSpace(s), []byte("#"))
	s, query, _ = bytes.Cut(s, []byte("?"))
	switch scheme, rest, found := bytes.Cut(s, []byte(":")); {
	case len(s) == 0 || string(s) == "-": // a log's mark for no value
		return nil, nil, query
	case s[0] == '.' || string(s) == "*":
		return nil, s, query
	case !found || !isScheme(scheme) || len(rest) > 0 && isDigit(rest[0]): // that is a port
	case bytes.HasPrefix(rest, []byte("//")):
		s = rest[2:]
	default: // as in about:blank
		return nil, rest, query
	}
	if slash := bytes.IndexByte(s, '/'); slash >= 0 {
		return s[:slash], s[slash:], query
	}
	return s, []byte("/"), query
}

func isScheme(s []byte) bool {
	for i, b := range s {
		if !isLetter(b) && (i == 0 || !isDigit(b) && b != '+' && b != '-' && b != '.') {
			return false
		}
	}
	return len(s) > 0
}

func urlHostRow(c *call) error {
	authority, _, _ := splitURL(c.text(0))
	parsed, err := url.Parse("//" + string(authority[bytes.LastIndexByte(authority, '@')+1:]))
	if err != nil || parsed.Hostname() == "" {
		return c.giveNull()
	}
	return c.giveBuilt(append(c.out.Bytes, strings.ToLower(parsed.Hostname())...))
}

func urlPathRow(c *call) error {
	if _, path, _ := splitURL(c.text(0)); len(path) > 0 {
		return c.giveText(path)
	}
	return c.giveNull()
}

func urlQueryRow(c *call) error {
	_, _, query := splitURL(c.text(0))
	for pair := range bytes.SplitSeq(query, []byte("&")) {
		name, value, _ := bytes.Cut(pair, []byte("="))
		if c.scratch = appendFormDecoded(c.scratch[:0], name); len(pair) > 0 && bytes.Equal(c.scratch, c.text(1)) {
			return c.giveBuilt(appendFormDecoded(c.out.Bytes, value))
		}
	}
	return c.giveNull()
}

// appendFormDecoded decodes a name or a value of a query, or leaves it as written if it would not be UTF-8.
func appendFormDecoded(dst, s []byte) []byte {
	if decoded := appendUnescaped(dst, s, ' '); utf8.Valid(decoded[len(dst):]) {
		return decoded
	}
	return append(dst, s...)
}

// appendUnescaped decodes percent escapes and keeps bad ones. A + becomes plus.
func appendUnescaped(dst, s []byte, plus byte) []byte {
	for i := 0; i < len(s); i++ {
		b := s[i]
		switch b {
		case '+':
			b = plus
		case '%':
			if escaped, ok := hexByte(s[i+1:]); ok {
				b, i = escaped, i+2
			}
		}
		dst = append(dst, b)
	}
	return dst
}
