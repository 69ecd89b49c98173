package expr

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/sql"
)

// maxPattern is the longest regular expression. A pattern may come from a row, and compiling one takes memory.
const maxPattern = 16 << 10

// pattern is a compiled regular expression.
type pattern struct {
	*regexp.Regexp
	// second gives one that matches the same, but only after the first character. It gives nil if no match can be empty.
	second func() *regexp.Regexp
}

func newPattern(re *regexp.Regexp) *pattern {
	return &pattern{re, sync.OnceValue(func() *regexp.Regexp {
		tree, err := syntax.Parse(re.String(), syntax.Perl)
		if err != nil || !canBeEmpty(tree) {
			return nil
		}
		second, _ := regexp.Compile(`\A(?s:.)(?:` + tree.String() + `)`)
		return second
	})}
}

func canBeEmpty(tree *syntax.Regexp) bool {
	switch tree.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return false
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return !slices.ContainsFunc(tree.Sub, func(sub *syntax.Regexp) bool { return !canBeEmpty(sub) })
	case syntax.OpAlternate:
		return slices.ContainsFunc(tree.Sub, canBeEmpty)
	case syntax.OpRepeat:
		return tree.Min == 0 || canBeEmpty(tree.Sub[0])
	}
	return true
}

// search is the work of a regular expression function on one row.
type search func(c *call, re *pattern, global bool) error

func (t table) addRegex() {
	matches := func(c *call, re *pattern, _ bool) error { return c.giveBool(re.Match(c.text(0))) }
	t.add("regexp_matches", of(text, text, text), boolean, nil).optional(1).prepared(prepareRegex(2, false, matches))
	t.add("regexp_full_match, ~, SIMILAR TO", of(text, text, text), boolean, nil).optional(1).prepared(prepareRegex(2, true, matches))
	t.add("regexp_extract", of(text, text, integer, text), text, nil).optional(2).prepared(prepareRegex(3, false, extract))
	t.add("regexp_extract_all", of(text, text, integer, text), json, nil).optional(2).listOf(text).prepared(prepareRegex(3, false, extractAll))
	t.add("regexp_replace", of(text, text, text, text), text, nil).optional(1).prepared(prepareRegex(3, false, replaceMatches))
	t.add("regexp_split_to_array, string_split_regex, str_split_regex", of(text, text, text), json, nil).
		optional(1).listOf(text).seesNulls().prepared(prepareSplit)
	t.add("regexp_escape", of(text), text, func(c *call) error {
		out := c.out.Bytes
		for _, b := range c.text(0) {
			if b < utf8.RuneSelf && b != '_' && !isLetter(b) && !isDigit(b) {
				out = append(out, '\\')
			}
			out = append(out, b)
		}
		return c.giveBuilt(out)
	})
}

type regexOptions struct{ ignoreCase, dotAll, literal, global, whole bool }

func prepareRegex(optionsAt int, whole bool, run search) func(args []*Expr) rowFunc {
	return func(args []*Expr) rowFunc {
		options := regexOptions{whole: whole}
		if len(args) > optionsAt {
			options.read(args[optionsAt])
		}
		if written, ok := args[1].constantText(); ok {
			re, err := options.compile(written)
			sql.Check(err)
			return func(c *call) error { return run(c, re, options.global) }
		}
		return func(c *call) (err error) {
			if c.pattern == nil || string(c.spare) != string(c.text(1)) {
				c.spare = append(c.spare[:0], c.text(1)...)
				c.pattern, err = options.compile(string(c.spare))
				if err != nil {
					return err
				}
			}
			return run(c, c.pattern, options.global)
		}
	}
}

func (o *regexOptions) read(arg *Expr) {
	letters, ok := arg.constantText()
	if !ok {
		fail("a regular expression's options must be constant text")
	}
	for _, letter := range letters {
		switch letter {
		case 'i', 'c':
			o.ignoreCase = letter == 'i'
		case 's', 'm', 'n', 'p':
			o.dotAll = letter == 's'
		case 'l':
			o.literal = true
		case 'g':
			o.global = true
		default:
			fail("unknown option %q; the choices are i (ignore case), s (. matches a newline), l (literal) and g (replace all)", letter)
		}
	}
}

func (o regexOptions) compile(written string) (*pattern, error) {
	if len(written) > maxPattern {
		return nil, problem("a regular expression may have at most 16 KB")
	}
	if o.literal {
		written = regexp.QuoteMeta(written)
	}
	// It is checked alone, so that a message quotes only what was written, and a stray bracket cannot pair with ours.
	re, err := regexp.Compile(written)
	if err != nil {
		return nil, fmt.Errorf("bad regular expression: %.200s (the syntax is RE2, with no lookaround or backreferences)",
			strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	if o.whole {
		written = "^(?:" + written + ")$"
	}
	if o.ignoreCase {
		written = "(?i)" + written
	}
	if o.dotAll {
		written = "(?s)" + written
	}
	if written != re.String() {
		re, err = regexp.Compile(written)
	}
	return newPattern(re), err
}

// group returns one group of a match, and whether it took part.
func group(s []byte, match []int, n int64) ([]byte, bool) {
	if n < 0 || n >= int64(len(match)/2) || match[2*n] < 0 {
		return nil, false
	}
	return s[match[2*n]:match[2*n+1]], true
}

func extract(c *call, re *pattern, _ bool) error {
	found, _ := group(c.text(0), re.FindSubmatchIndex(c.text(0)), c.intOr(2, 0))
	return c.giveText(found)
}

func extractAll(c *call, re *pattern, _ bool) error {
	out, s := append(c.out.Bytes, '['), c.text(0)
	add := func(s []byte, match []int) {
		if found, ok := group(s, match, c.intOr(2, 0)); ok {
			out = appendQuoted(separate(out), found)
		} else {
			out = append(separate(out), "null"...)
		}
	}
	matches, second := re.FindAllSubmatchIndex(s, -1), re.second()
	// DuckDB searches again from where a match ends, unless it began the search there. So it finds an empty match right
	// after a longer one, which Go leaves out, and finds twice an empty one that lay ahead.
	from := 0
	for i, match := range matches {
		add(s, match)
		end := match[1]
		_, before := utf8.DecodeLastRune(s[:end])
		_, after := utf8.DecodeRune(s[end:])
		var again []int
		if second != nil && end > from && (i+1 == len(matches) || matches[i+1][0] > end) {
			again = second.FindSubmatchIndex(s[end-before:])
		}
		from = end
		if again != nil {
			again[0] = before
			add(s[end-before:], again)
		}
		if again != nil || end == match[0] {
			from += after
		}
	}
	return c.giveBuilt(append(out, ']'))
}

func replaceMatches(c *call, re *pattern, global bool) error {
	s, done, most := c.text(0), 0, 1
	if global {
		most = -1
	}
	for _, match := range re.FindAllSubmatchIndex(s, most) {
		c.out.Bytes, done = append(c.out.Bytes, s[done:match[0]]...), match[1]
		if err := c.expand(c.text(2), s, match); err != nil {
			return err
		}
	}
	return c.giveBuilt(append(c.out.Bytes, s[done:]...))
}

// expand writes a replacement, in which \0 to \9 stand for groups and \\ for a backslash.
func (c *call) expand(template, s []byte, match []int) error {
	for i := 0; i < len(template); i++ {
		piece := template[i : i+1]
		if template[i] == '\\' {
			i++
			switch {
			case i < len(template) && isDigit(template[i]) && int(template[i]-'0') < len(match)/2:
				piece, _ = group(s, match, int64(template[i]-'0'))
			case i == len(template) || template[i] != '\\':
				return problem(`in a replacement, \ must come before \ or the number of a group`)
			}
		}
		c.out.Bytes = append(c.out.Bytes, piece...)
		if c.overgrown() {
			return errTooLong
		}
	}
	return nil
}

// prepareSplit makes regexp_split_to_array, for which a NULL pattern matches nowhere.
func prepareSplit(args []*Expr) rowFunc {
	split := prepareRegex(2, false, splitAtMatches)(args)
	return func(c *call) error {
		if c.null(0) || c.null(1) {
			return splitRow(c)
		}
		return split(c)
	}
}

// splitAtMatches searches what is left as if it were the whole text, as DuckDB does.
func splitAtMatches(c *call, re *pattern, _ bool) error {
	out, s := append(c.out.Bytes, '['), c.text(0)
	for len(s) > 0 {
		match := re.FindIndex(s)
		if match == nil {
			break
		}
		if match[1] == 0 {
			_, size := utf8.DecodeRune(s)
			match[0], match[1] = size, size
			if size == len(s) {
				break
			}
		}
		out, s = appendQuoted(separate(out), s[:match[0]]), s[match[1]:]
	}
	return c.giveBuilt(append(appendQuoted(separate(out), s), ']'))
}
