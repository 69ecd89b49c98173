package expr

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// maxPattern is the longest regular expression. A pattern may come from a row, and compiling one takes memory.
const maxPattern = 16 << 10

// search is the work of a regular expression function on one row.
type search func(c *call, re *regexp.Regexp, global bool) error

func (t table) addRegex() {
	matches := func(c *call, re *regexp.Regexp, _ bool) error { return c.giveBool(re.Match(c.text(0))) }
	t.add("regexp_matches", of(text, text, text), boolean, nil).optional(1).prepared(prepareRegex(2, false, matches))
	t.add("regexp_full_match, ~, SIMILAR TO", of(text, text, text), boolean, nil).optional(1).prepared(prepareRegex(2, true, matches))
	t.add("regexp_extract", of(text, text, integer, text), text, nil).optional(2).prepared(prepareRegex(3, false, extract))
	t.add("regexp_extract_all", of(text, text, integer, text), json, nil).optional(2).listOf(text).prepared(prepareRegex(3, false, extractAll))
	t.add("regexp_replace", of(text, text, text, text), text, nil).optional(1).prepared(prepareRegex(3, false, replaceMatches))
	t.add("regexp_split_to_array, string_split_regex, str_split_regex", of(text, text, text), json, nil).
		optional(1).listOf(text).prepared(prepareRegex(2, false, splitAtMatches))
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

func prepareRegex(optionsAt int, whole bool, run search) func(args []*Expr) (rowFunc, error) {
	return func(args []*Expr) (rowFunc, error) {
		options := regexOptions{whole: whole}
		if len(args) > optionsAt {
			if err := options.read(args[optionsAt]); err != nil {
				return nil, err
			}
		}
		if pattern, ok := args[1].constantText(); ok {
			re, err := options.compile(pattern)
			return func(c *call) error { return run(c, re, options.global) }, err
		}
		return func(c *call) (err error) {
			if c.pattern == nil || string(c.spare) != string(c.text(1)) {
				c.spare = append(c.spare[:0], c.text(1)...)
				if c.pattern, err = options.compile(string(c.spare)); err != nil {
					return err
				}
			}
			return run(c, c.pattern, options.global)
		}, nil
	}
}

func (o *regexOptions) read(arg *Expr) error {
	letters, ok := arg.constantText()
	if !ok {
		return problem("a regular expression's options must be constant text")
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
			return fmt.Errorf("unknown option %q; the choices are i (ignore case), s (. matches a newline), l (literal) and g (replace all)", letter)
		}
	}
	return nil
}

func (o regexOptions) compile(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxPattern {
		return nil, problem("a regular expression may have at most 16 KB")
	}
	if o.literal {
		pattern = regexp.QuoteMeta(pattern)
	}
	// It is checked alone, so that a message quotes only what was written, and a stray bracket cannot pair with ours.
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("bad regular expression: %.200s (the syntax is RE2, with no lookaround or backreferences)",
			strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	if o.whole {
		pattern = "^(?:" + pattern + ")$"
	}
	if o.ignoreCase {
		pattern = "(?i)" + pattern
	}
	if o.dotAll {
		pattern = "(?s)" + pattern
	}
	if pattern == re.String() {
		return re, nil
	}
	return regexp.Compile(pattern)
}

// group returns one group of a match, and whether it took part.
func group(s []byte, match []int, n int64) ([]byte, bool) {
	if n < 0 || n >= int64(len(match)/2) || match[2*n] < 0 {
		return nil, false
	}
	return s[match[2*n]:match[2*n+1]], true
}

func extract(c *call, re *regexp.Regexp, _ bool) error {
	found, _ := group(c.text(0), re.FindSubmatchIndex(c.text(0)), c.intOr(2, 0))
	return c.giveText(found)
}

func extractAll(c *call, re *regexp.Regexp, _ bool) error {
	out := append(c.out.Bytes, '[')
	for _, match := range re.FindAllSubmatchIndex(c.text(0), -1) {
		if found, ok := group(c.text(0), match, c.intOr(2, 0)); ok {
			out = appendQuoted(separate(out), found)
		} else {
			out = append(separate(out), "null"...)
		}
	}
	return c.giveBuilt(append(out, ']'))
}

func replaceMatches(c *call, re *regexp.Regexp, global bool) error {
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
			switch i++; {
			case i < len(template) && isDigit(template[i]) && int(template[i]-'0') < len(match)/2:
				piece, _ = group(s, match, int64(template[i]-'0'))
			case i == len(template) || template[i] != '\\':
				return problem(`in a replacement, \ must come before \ or the number of a group`)
			}
		}
		if c.out.Bytes = append(c.out.Bytes, piece...); c.overgrown() {
			return errTooLong
		}
	}
	return nil
}

func splitAtMatches(c *call, re *regexp.Regexp, _ bool) error {
	out, s, done := append(c.out.Bytes, '['), c.text(0), 0
	for _, match := range re.FindAllIndex(s, -1) {
		if match[1] > match[0] || match[0] > 0 && match[0] < len(s) {
			out, done = appendQuoted(separate(out), s[done:match[0]]), match[1]
		}
	}
	return c.giveBuilt(append(appendQuoted(separate(out), s[done:]), ']'))
}
