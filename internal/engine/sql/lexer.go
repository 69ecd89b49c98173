package sql

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // a keyword or a bare name
	quotedToken           // "a name"
	stringToken
	numberToken
	symbolToken
	badToken // its text is the message; nothing follows it
)

type token struct {
	Pos
	kind tokenKind
	text string // with quotes removed
	key  string // a word in upper case, or a symbol; otherwise empty
}

// symbols has the longest first, so that the first match is the right one.
const symbols = "->> -> :: <= >= <> != == || // ** << >> ^@ !~ => := ( ) [ ] , ; . : + - * / % ^ = < > & | ~"

type lexer struct {
	text string
	at   int
}

// tokenize ends with an endToken or a badToken. The parser reports a bad one on reaching it, so the first fault wins.
func tokenize(text string) []token {
	l := lexer{text: text, at: len(text) - len(strings.TrimPrefix(text, byteOrderMark))}
	var tokens []token
	for end := l.at; ; end = l.at {
		t := l.next()
		if t.kind == endToken {
			t.Pos = Pos(end) // something missing is shown after the last word, not on a blank line
		}
		tokens = append(tokens, t)
		if t.kind == endToken || t.kind == badToken {
			return tokens
		}
	}
}

func (l *lexer) bad(message string) token {
	return token{Pos: Pos(l.at), kind: badToken, text: message}
}

func (l *lexer) take(kind tokenKind, size int) token {
	t := token{Pos: Pos(l.at), kind: kind, text: l.text[l.at : l.at+size]}
	l.at += size
	return t
}

func (l *lexer) next() token {
	if !l.skipSpace() {
		return l.bad("this comment is never closed; end it with */")
	}
	rest := l.text[l.at:]
	r, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return token{kind: endToken}
	case r == '\'':
		return l.quoted(stringToken, "this text is never closed; end it with ', and write a ' inside it as ''")
	case r == '"':
		return l.quoted(quotedToken, `this name is never closed; end it with "`)
	case strings.HasPrefix(rest, "e'"), strings.HasPrefix(rest, "E'"):
		return l.escaped()
	case isDigit(rest, 0), r == '.' && isDigit(rest, 1):
		return l.number()
	case startsWord(r):
		t := l.take(wordToken, wordLength(rest))
		t.key = upperASCII(t.text)
		return t
	}
	for symbol := range strings.FieldsSeq(symbols) {
		if strings.HasPrefix(rest, symbol) {
			t := l.take(symbolToken, len(symbol))
			t.key = symbol
			return t
		}
	}
	return l.bad(strayMessage(r))
}

func strayMessage(r rune) string {
	switch r {
	case '`':
		return `backticks do not quote names; write "name"`
	case '‘', '’', '“', '”':
		return `this is a typographic quote; write 'text' or "name" with straight ones`
	case '#':
		return "unexpected #; a comment starts with --"
	case '?', '$':
		return "parameters are not supported; write the value in place"
	case '{':
		return "struct literals are not supported; write json_object('key', value)"
	}
	return "unexpected character " + QuoteText(string(r))
}

// skipSpace passes blanks and comments. It stops at a comment that has no end, and returns false.
func (l *lexer) skipSpace() bool {
	for {
		rest := strings.TrimLeftFunc(l.text[l.at:], unicode.IsSpace)
		l.at = len(l.text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--"):
			end := strings.IndexAny(rest, "\r\n")
			if end < 0 {
				end = len(rest)
			}
			l.at += end
		case strings.HasPrefix(rest, "/*"):
			size := commentLength(rest)
			if size < 0 {
				return false
			}
			l.at += size
		default:
			return true
		}
	}
}

// commentLength measures a block comment, which may hold others.
func commentLength(text string) int {
	open := 0
	for i := 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			open++
			i++
		case "*/":
			i++
			open--
			if open == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func (l *lexer) quoted(kind tokenKind, unclosed string) token {
	rest := l.text[l.at:]
	quote := rest[:1]
	for i := 1; i < len(rest); i++ {
		switch {
		case rest[i] != rest[0]:
		case strings.HasPrefix(rest[i+1:], quote):
			i++
		case i == 1 && kind == quotedToken:
			return l.bad("a name cannot be empty; empty text is written ''")
		default:
			t := l.take(kind, i+1)
			t.text = strings.ReplaceAll(rest[1:i], quote+quote, quote)
			return t
		}
	}
	return l.bad(unclosed)
}

// escaped reads E'text', in which a backslash escapes.
func (l *lexer) escaped() token {
	rest := l.text[l.at:]
	var text []byte
	for i := 2; i < len(rest); i++ {
		c := rest[i]
		switch {
		case c == '\\' && i+1 < len(rest):
			i++
			known := strings.IndexByte(`bfnrt\'"`, rest[i])
			if known < 0 {
				l.at += i - 1
				return l.bad(`unknown escape; the choices are \b, \f, \n, \r, \t, \\ and \', and chr(n) gives any character`)
			}
			c = "\b\f\n\r\t\\'\""[known]
		case strings.HasPrefix(rest[i:], "''"):
			i++
		case c == '\'':
			t := l.take(stringToken, i+1)
			t.text = string(text)
			return t
		}
		text = append(text, c)
	}
	return l.bad("this text is never closed; end it with '")
}

func (l *lexer) number() token {
	rest := l.text[l.at:]
	size := skipDigits(rest, 0)
	if strings.HasPrefix(rest[size:], ".") {
		size = skipDigits(rest, size+1)
	}
	if size+1 < len(rest) && rest[size]|0x20 == 'e' {
		digits := size + 1
		if rest[digits] == '+' || rest[digits] == '-' {
			digits++
		}
		if isDigit(rest, digits) {
			size = skipDigits(rest, digits)
		}
	}
	if tail := wordLength(rest[size:]); tail > 0 {
		word := rest[:size+tail]
		return l.bad(word + " is not a number; write text or a duration as " + QuoteText(word) + ", and a name as " + QuoteName(word))
	}
	t := l.take(numberToken, size)
	t.text = strings.ReplaceAll(t.text, "_", "")
	return t
}

func skipDigits(text string, i int) int {
	for isDigit(text, i) || i > 0 && isDigit(text, i-1) && isDigit(text, i+1) && text[i] == '_' {
		i++
	}
	return i
}

func isDigit(text string, i int) bool { return i < len(text) && '0' <= text[i] && text[i] <= '9' }

func startsWord(r rune) bool { return r == '_' || unicode.IsLetter(r) }

func wordLength(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, func(r rune) bool {
		return startsWord(r) || r == '$' || unicode.IsDigit(r) || unicode.IsMark(r)
	}))
}

// upperASCII leaves other letters alone, so that no word outside ASCII folds into a keyword.
func upperASCII(word string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' {
			return r - 'a' + 'A'
		}
		return r
	}, word)
}
