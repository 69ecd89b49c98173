package format

import (
	"bytes"
	"errors"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/swar"
)

// The fields of an access log, in the order of combinedColumns.
const (
	logAddress = iota
	logUser
	logTime
	logMethod // then the path and the protocol
	_
	_
	logStatus
	logBytes
	logReferer
	logAgent
)

var combinedColumns = batch.Schema{
	{Name: "remote_addr", Type: batch.Text}, {Name: "remote_user", Type: batch.Text}, {Name: "time", Type: batch.Timestamp},
	{Name: "method", Type: batch.Text}, {Name: "path", Type: batch.Text}, {Name: "protocol", Type: batch.Text},
	{Name: "status", Type: batch.BigInt}, {Name: "bytes", Type: batch.BigInt},
	{Name: "referer", Type: batch.Text}, {Name: "user_agent", Type: batch.Text},
}

var (
	errLogStart   = errors.New("the line does not start like an access log, ADDRESS - USER [TIME]: for another layout, set log_format")
	errLogRequest = errors.New("the quoted request is missing or cut short")
	errLogNumbers = errors.New("the request is not followed by a status and a size")
	errLogAgent   = errors.New("the quoted referer or user agent is missing or cut short")
	errLogEnd     = errors.New("the line goes on after its user agent")
	errLogJoined  = errors.New("two lines have run together")
)

// parseCombined reads the common log format, with or without a virtual host, a referer, a user agent and further fields.
func (d *Decoder) parseCombined(line []byte) error {
	line, escapes := trimSpace(line), d.escapes
	address, rest := cutWord(line)
	if len(rest) > 4 && string(rest[:4]) == "- - " && rest[4] == '[' {
		rest = rest[4:]
	} else {
		head, _, found := bytes.Cut(line, []byte(" ["))
		var user []byte
		address, user = splitClient(head)
		if !found || len(user) == 0 {
			return errLogStart
		}
		d.setLogged(logUser, user, escapes)
		rest = line[len(head)+1:]
	}
	end := len("[17/Nov/2013:06:31:30 -0500")
	if end >= len(rest) || rest[end] != ']' {
		end = bytes.IndexByte(rest, ']')
	}
	if end < 2 {
		return errLogStart
	}
	d.setLogged(logAddress, address, false)
	d.set(logTime, rest[1:end])

	request, rest, ok := cutLogString(rest[end+1:], escapes)
	if !ok {
		return errLogRequest
	}
	d.setRequest(logMethod, request, escapes)
	for field := logStatus; field <= logBytes; field++ {
		if len(rest) < 2 || rest[0] != ' ' {
			return errLogNumbers
		}
		if size := countDigits(rest[1:]); size > 0 {
			d.set(field, rest[1:1+size])
			rest = rest[1+size:]
		} else if rest[1] == '-' {
			rest = rest[2:]
		} else {
			return errLogNumbers
		}
	}
	if len(rest) == 0 {
		return nil
	}
	if rest[0] != ' ' {
		return errLogNumbers
	}
	if len(rest) > 1 && rest[1] != '"' {
		// Further fields, such as the time taken, may also follow the size.
		quote := bytes.Index(rest, []byte(` "`))
		if hasLogTime(rest) {
			return errLogJoined
		} else if quote < 0 {
			return nil
		}
		rest = rest[quote:]
	}
	for field := logReferer; field <= logAgent; field++ {
		var text []byte
		text, rest, ok = cutLogString(rest, escapes)
		if !ok {
			return errLogAgent
		}
		d.setLogged(field, text, escapes)
	}
	if len(rest) > 0 && (rest[0] != ' ' || !escapes && bytes.Count(rest, []byte(`"`))%2 != 0) {
		return errLogEnd
	}
	return nil
}

// splitClient reads what stands before the time: [HOST] ADDRESS IDENT USER. The user is empty if it is anything else.
func splitClient(head []byte) (address, user []byte) {
	for range 2 {
		address, head = cutList(head)
		ident, name := cutWord(head)
		// A user's name is logged as it was typed, spaces and all. With a quote or a dash, two lines have run together.
		if len(ident) > 0 && (bytes.IndexByte(name, ' ') < 0 || string(ident) == "-" && bytes.IndexByte(name, '"') < 0 &&
			!bytes.HasPrefix(name, []byte("- ")) && !bytes.Contains(name, []byte(" - "))) {
			return address, name
		}
		// Of two addresses, either could be the client's.
		if isAddress(address) {
			break
		}
	}
	return nil, nil
}

// isAddress reports whether text has the shape of IP addresses, with no port.
func isAddress(text []byte) bool {
	colons, letters := 0, false
	for _, c := range text {
		switch {
		case c == ':':
			colons++
		case c|0x20-'a' < 6:
			letters = true
		case c-'0' > 9 && c != '.' && c != ',' && c != ' ':
			return false
		}
	}
	return colons > 1 || colons == 0 && !letters
}

// cutList is cutWord for a value that may be a list, whose items nginx parts with ", " and " : ".
func cutList(text []byte) (list, rest []byte) {
	for rest = text; ; {
		start := len(text) - len(rest)
		var item []byte
		item, rest = cutWord(rest)
		switch {
		case len(rest) > 0 && len(item) > 0 && item[len(item)-1] == ',':
		case len(rest) > 0 && rest[0] == ':' && (len(rest) == 1 || rest[1] == ' '):
			_, rest = cutWord(rest)
		default:
			return text[:start+len(item)], rest
		}
	}
}

// hasLogTime reports whether text has the start of a time such as [17/Nov/2013:06:31:30 -0500].
func hasLogTime(text []byte) bool {
	for found := true; found; {
		_, text, found = bytes.Cut(text, []byte("["))
		if len(text) > 6 && text[2] == '/' && text[6] == '/' {
			return true
		}
	}
	return false
}

// cutWord splits at the first space. Most words end within 16 bytes, where no branch depends on their length.
func cutWord(text []byte) (word, rest []byte) {
	if len(text) >= 16 {
		spaces := swar.Repeat(' ')
		first, second := swar.First(swar.Equal(swar.Load(text, 0), spaces)), swar.First(swar.Equal(swar.Load(text, 8), spaces))
		if end := first + second*(first>>3); end < 16 {
			return text[:end], text[end+1:]
		}
	}
	for i, c := range text {
		if c == ' ' {
			return text[:i], text[i+1:]
		}
	}
	return text, nil
}

// countDigits returns how many digits text starts with.
func countDigits(text []byte) int {
	n := 0
	if len(text) >= 8 {
		n = swar.First(swar.NonDigits(swar.Load(text, 0)))
	}
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return n
}

// cutLogString reads a space and a quoted string.
func cutLogString(text []byte, escapes bool) (inside, rest []byte, ok bool) {
	if len(text) < 3 || text[0] != ' ' || text[1] != '"' {
		return nil, nil, false
	}
	text = text[2:]
	end := bytes.IndexByte(text, '"')
	if escapes {
		end = closingQuote(text)
	}
	if end < 0 {
		return nil, nil, false
	}
	return text[:end], text[end+1:], true
}

// closingQuote returns the position of the first quote that no backslash escapes, or -1.
func closingQuote(text []byte) int {
	if end := bytes.IndexByte(text, '"'); end <= 0 || text[end-1] != '\\' {
		return end
	}
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return -1
}

// setRequest fills three fields from METHOD PATH [PROTOCOL], and leaves them NULL for anything else.
func (d *Decoder) setRequest(first int, request []byte, escapes bool) {
	if max(d.slots[first], d.slots[first+1], d.slots[first+2]) < 0 {
		return
	}
	method, path := cutWord(request)
	var protocol []byte
	if space := bytes.IndexByte(path, ' '); space >= 0 {
		path, protocol = path[:space], path[space+1:]
		if string(protocol) != "HTTP/1.1" && !isProtocol(protocol) {
			return
		}
	}
	if string(method) != "GET" && !isMethod(method) || len(path) == 0 {
		return
	}
	d.set(first, method)
	d.setLogged(first+1, path, escapes)
	if len(protocol) > 0 {
		d.set(first+2, protocol)
	}
}

func isProtocol(word []byte) bool {
	name, version, found := bytes.Cut(word, []byte("/"))
	return found && isMethod(name) && bytes.IndexByte(version, ' ') < 0
}

func isMethod(word []byte) bool {
	for i, c := range word {
		if c|0x20-'a' >= 26 && (i == 0 || c != '-' && c != '_') {
			return false
		}
	}
	return len(word) > 0
}

// setLogged gives a field text as a web server logs it: a dash for NULL, and backslash escapes.
func (d *Decoder) setLogged(field int, text []byte, escapes bool) {
	if d.slots[field] < 0 || len(text) == 1 && text[0] == '-' {
		return
	}
	if escapes {
		text = d.unescapeLogged(text)
	}
	d.set(field, text)
}

// unescapeLogged undoes \", \\, and the \xNN that spell printable characters. Other bytes stay as they were logged.
func (d *Decoder) unescapeLogged(text []byte) []byte {
	start := len(d.arena)
	for len(text) > 0 {
		if len(text) > 1 && text[0] == '\\' && (text[1] == '"' || text[1] == '\\') {
			d.arena, text = append(d.arena, text[1]), text[2:]
		} else if r, size := loggedRune(text); size > 0 {
			d.arena, text = utf8.AppendRune(d.arena, r), text[size:]
		} else {
			d.arena, text = append(d.arena, text[0]), text[1:]
		}
	}
	return d.arena[start:]
}

// loggedRune reads a printable character written as \xNN escapes. Its size is 0 if there is none.
func loggedRune(text []byte) (r rune, size int) {
	var raw [utf8.UTFMax]byte
	n := 0
	for ; n < len(raw) && len(text) >= 4 && text[0] == '\\' && text[1] == 'x'; n, text = n+1, text[4:] {
		v, err := strconv.ParseUint(string(text[2:4]), 16, 8)
		if err != nil {
			break
		}
		raw[n] = byte(v)
	}
	r, n = utf8.DecodeRune(raw[:n])
	if r == utf8.RuneError || unicode.IsControl(r) {
		return 0, 0
	}
	return r, 4 * n
}
