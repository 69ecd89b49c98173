package sql

import (
	"fmt"
	"strings"

	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/weirstream/weir/internal/engine/spec"
)

// Limits on a script.
const (
	// MaxScript is the most bytes that a script may have.
	MaxScript = 1 << 20
	// maxHeight is how deep an expression's tree may be. Each operator of a chain such as a + b + c is a level.
	maxHeight = 500
	// maxTables is how deep subqueries, table functions and joins may nest.
	maxTables = 100
	// maxRecursion guards the stack. It leaves room for the brackets that Format adds to a tree of maxHeight.
	maxRecursion = 4 * maxHeight
)

// parser bails out at its first fault.
type parser struct {
	script    *Script
	tokens    []token
	at        int
	recursion int
	tables    int
}

// Parse reads a script. The file is for messages, and is empty for inline SQL. Errors are of type *Error.
func Parse(file, text string) (*Script, error) {
	return parse(file, text, func(p *parser) {
		for p.peek().kind != endToken {
			if p.accept(";") {
				continue
			}
			p.script.Statements = append(p.script.Statements, p.statement())
			if !p.accept(";") && p.peek().kind != endToken {
				p.failAfterStatement()
			}
		}
	})
}

// ParseExpr reads one expression.
func ParseExpr(text string) (script *Script, e Expr, err error) {
	script, err = parse("", text, func(p *parser) {
		read := p.expr()
		if p.peek().kind != endToken {
			p.expected("the end of the expression")
		}
		e = read
	})
	return script, e, err
}

// Names returns, in lower case, the words and quoted names in a text that [Format] wrote.
func Names(text string) (names []string) {
	for _, t := range tokenize(text) {
		if t.kind == wordToken || t.kind == quotedToken {
			names = append(names, strings.ToLower(t.text))
		}
	}
	return names
}

func parse(file, text string, read func(*parser)) (*Script, error) {
	script := &Script{File: file, Text: text}
	switch {
	case len(text) > MaxScript:
		return nil, script.Errorf(Pos(0), "the script has %d bytes, and the limit is %d; split it, or move long lists into a lookup table", len(text), MaxScript)
	case strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"): // as PowerShell writes it
		script.Text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().String(text) // it replaces what is malformed
	}
	if at := firstInvalid(script.Text); at >= 0 {
		return nil, script.Errorf(Pos(at), "this is not UTF-8 text; save the script as UTF-8")
	}
	if err := Catch(func() { read(&parser{script: script, tokens: tokenize(script.Text)}) }); err != nil {
		return nil, err
	}
	return script, nil
}

func firstInvalid(text string) int {
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return i
		}
	}
	return -1
}

func (p *parser) peek() token { return p.ahead(0) }

func (p *parser) ahead(n int) token { return p.tokens[min(p.at+n, len(p.tokens)-1)] }

func (p *parser) advance() token {
	t := p.peek()
	p.at++
	return t
}

// sees reports whether these keywords or symbols come next.
func (p *parser) sees(keys ...string) bool {
	for i, key := range keys {
		if p.ahead(i).key != key {
			return false
		}
	}
	return true
}

func (p *parser) accept(keys ...string) bool {
	if !p.sees(keys...) {
		return false
	}
	p.at += len(keys)
	return true
}

func (p *parser) expect(keys ...string) {
	for _, key := range keys {
		if !p.accept(key) {
			p.expected(key, key)
		}
	}
}

func (p *parser) fail(at Node, format string, args ...any) { p.script.Fail(at, format, args...) }

// refuse fails if the keywords come next.
func (p *parser) refuse(message string, keys ...string) {
	if p.sees(keys...) {
		p.fail(p.peek(), "%s", message)
	}
}

// expected fails at the next token, and suggests whichever of the keywords it resembles.
func (p *parser) expected(what string, keywords ...string) {
	t := p.peek()
	hint := ""
	if closest, ok := spec.Closest(t.text, keywords); ok && t.kind == wordToken && closest != t.key {
		hint = "; did you mean " + closest + "?"
	}
	p.unexpected(what, hint)
}

func (p *parser) unexpected(what, hint string) {
	t := p.peek()
	if t.kind == badToken {
		p.fail(t, "%s", t.text)
	}
	p.fail(t, "expected %s, but found %s%s", what, t.describe(), hint)
}

func (t token) describe() string {
	switch t.kind {
	case endToken:
		return "the end of the script"
	case stringToken:
		return "the text " + QuoteText(shorten(t.text, 40))
	default:
		return fmt.Sprintf("%q", shorten(t.text, 40))
	}
}

const clauses = "FROM WHERE GROUP HAVING QUALIFY ORDER LIMIT OFFSET UNION JOIN LEFT INNER AND WITH"

// failAfterStatement explains words that follow a whole statement. A misspelt keyword has often been taken for an alias,
// so the word before is a suspect too.
func (p *parser) failAfterStatement() {
	t, before := p.peek(), p.tokens[p.at-1]
	choices := strings.Fields(clauses)
	meant, misspelt := spec.Closest(before.text, choices)
	switch {
	case t.key == "CREATE" || t.key == "SELECT":
		p.unexpected(";", "; end each statement with a semicolon")
	case t.key == "EMIT":
		p.fail(t, "EMIT is not needed: a window's rows are emitted when it closes")
	case listed(" FROM WHERE GROUP HAVING QUALIFY ORDER LIMIT ", t.key):
		p.fail(t, "%s is out of place; the order is SELECT, FROM, WHERE, GROUP BY, HAVING, QUALIFY, ORDER BY, LIMIT", t.key)
	case misspelt && before.kind == wordToken && !listed(reserved, before.key) && len(before.text) > 2:
		p.fail(before, "unexpected %s; did you mean %s?", before.describe(), meant)
	default:
		p.expected("a comma, another clause or the end of the statement", choices...)
	}
}

func (t token) isName() bool {
	return t.kind == quotedToken || t.kind == wordToken && !listed(reserved, t.key)
}

// name reads a name that is not a reserved word.
func (p *parser) name(what string) Ident {
	if t := p.peek(); t.kind == wordToken && !t.isName() {
		p.unexpected(what, fmt.Sprintf("; it is a reserved word, so as a name it is written %q", t.text))
	}
	return p.label(what)
}

// label reads a name where a reserved word cannot be mistaken.
func (p *parser) label(what string) Ident {
	switch t := p.peek(); t.kind {
	case wordToken, quotedToken:
	case stringToken:
		p.unexpected(what, "; a name takes double quotes")
	default:
		p.expected(what)
	}
	t := p.advance()
	return Ident{Pos: t.Pos, Text: t.text}
}

// bracketed reads (item, ...), which may be empty or end with a comma.
func (p *parser) bracketed(open, end string, item func()) {
	p.expect(open)
	for !p.accept(end) {
		item()
		if !p.accept(",") && !p.sees(end) {
			p.expected("a comma or " + end)
		}
	}
}

func (p *parser) names() []Ident {
	var names []Ident
	p.refuse("expected a name in these brackets", "(", ")")
	p.bracketed("(", ")", func() { names = append(names, p.name("a column name")) })
	return names
}
