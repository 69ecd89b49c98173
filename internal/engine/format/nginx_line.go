package format

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

var errTemplateEnd = errors.New("the line goes on after the end of log_format")

func (d *Decoder) parseTemplate(line []byte) error {
	t := d.format.template
	escapes := d.escapes
	rest, ok := bytes.CutPrefix(line, t.lead)
	if !ok {
		return fmt.Errorf("the line does not start with '%s', as log_format does", t.lead)
	}
	var tail []byte // from the last variable on
	for i := range t.variables {
		v := &t.variables[i]
		end := v.usualEnd(rest, escapes)
		if end < 0 {
			end = t.end(i, rest, escapes)
		}
		if end < 0 {
			return fmt.Errorf("the line does not match log_format: there is no '%s' after $%s", v.until, v.name)
		}
		if v.field >= 0 && (d.slots[v.field] >= 0 || v.shape == requestShape) {
			d.setVariable(v, rest[:end], escapes)
		}
		tail, rest = rest, rest[end+len(v.until):]
	}
	if len(trimSpace(rest)) == 0 {
		return nil
	} else if hasLogTime(tail) {
		return errLogJoined
	}
	return t.checkAdded(rest)
}

// checkAdded lets fields follow the format's own, unless they may as well be the rest of a value that had a space.
func (t *template) checkAdded(rest []byte) error {
	if rest[0] != t.separator {
		return errTemplateEnd
	}
	for _, v := range t.variables {
		if (v.shape == anyShape || v.shape == proseShape) && string(v.until) == " " {
			return errTemplateEnd
		}
	}
	return nil
}

func (d *Decoder) setVariable(v *variable, text []byte, escapes bool) {
	if json := d.format.template.json; json && len(text) == 0 {
		return
	} else if json && escapes {
		start := len(d.arena)
		d.arena = jsonscan.Unescape(d.arena, text)
		text, escapes = d.arena[start:], false
	}
	if v.numeric && slices.Contains(text, ' ') && d.columns[d.slots[v.field]].typ != batch.Text {
		text = d.total(text, v.name == "upstream_status")
	}
	d.setLogged(v.field, text, escapes)
	if v.shape == requestShape {
		d.setRequest(v.field+1, text, escapes)
	}
}

// total makes one number of a list with an item for each server that was tried: their sum, or else the last.
func (d *Decoder) total(list []byte, last bool) []byte {
	sum, found := 0.0, false
	for item := range bytes.FieldsFuncSeq(list, func(r rune) bool { return r == ' ' || r == ',' || r == ':' }) {
		if string(item) == "-" {
			continue
		}
		n, err := strconv.ParseFloat(string(item), 64)
		if err != nil {
			return list
		}
		found = true
		if last {
			sum = 0
		}
		sum += n
	}
	start := len(d.arena)
	if found {
		// Times are logged in milliseconds, and 0.1 and 0.2 should make 0.3.
		d.arena = strconv.AppendFloat(d.arena, math.Round(sum*1000)/1000, 'f', -1, 64)
	} else {
		d.arena = append(d.arena, '-')
	}
	return d.arena[start:]
}

// usualEnd is a short cut for a value that ends where the text after it first begins. It returns -1 to decline.
func (v *variable) usualEnd(text []byte, escapes bool) int {
	if escapes || len(v.until) == 0 || v.shape > listShape && (v.until[0] == ' ' || v.until[0] == ':') {
		return -1
	}
	end := bytes.IndexByte(text, v.until[0])
	if end <= 0 || len(text)-end < len(v.until) ||
		v.shape == listShape && (text[end-1] == ',' || end+1 < len(text) && text[end+1] == ':') {
		return -1
	}
	for i := 1; i < len(v.until); i++ {
		if text[end+i] != v.until[i] {
			return -1
		}
	}
	return end
}

// end returns where the value of variable i ends in text, or -1.
func (t *template) end(i int, text []byte, escapes bool) int {
	v := &t.variables[i]
	switch {
	case len(v.until) == 0 && i+1 < len(t.variables):
		return t.endAdjoining(i, text, escapes)
	case len(v.until) == 0:
		return t.endLast(v, bytes.TrimRight(text, " "))
	case escapes && v.until[0] == '"':
		if end := closingQuote(text); end >= 0 && bytes.HasPrefix(text[end:], v.until) {
			return end
		}
		return -1
	case v.shape == addressShape:
		// An IPv6 address has colons of its own, and no brackets.
		if end := t.end(i+1, text, escapes); end >= 0 && !bytes.HasPrefix(t.variables[i+1].until, v.until) {
			return bytes.LastIndexByte(text[:end], ':')
		}
		return bytes.IndexByte(text, ':')
	case v.until[0] != ' ' && v.shape != timeShape || v.shape <= wordShape:
		return bytes.Index(text, v.until)
	case v.shape == proseShape && len(v.until) == 1:
		return t.endProse(i, text, escapes)
	}
	from := v.lastWord(text)
	if found := bytes.Index(text[from:], v.until); found >= 0 {
		return from + found
	}
	return -1
}

// lastWord returns a place in text up to which any spaces are part of the variable's value.
func (v *variable) lastWord(text []byte) int {
	switch v.shape {
	case timeShape:
		return min(len(text), len("17/Nov/2013:06:31:30 -0500"))
	case listShape:
		list, _ := cutList(text)
		return bytes.LastIndexByte(list, ' ') + 1
	case requestShape:
		if method, rest := cutWord(text); len(rest) > 0 && isMethod(method) {
			if protocol := bytes.Index(text, []byte(" HTTP/")); protocol >= 0 {
				return protocol + 1
			} else if rest[0] == '/' {
				return len(method) + 1
			}
		}
	}
	return 0
}

// endLast ends the last variable before any added fields, if its shape tells where they begin.
func (t *template) endLast(v *variable, text []byte) int {
	if v.shape == anyShape || v.shape == proseShape {
		return len(text)
	}
	from := 0
	if t.separator == ' ' || t.separator == ',' {
		from = v.lastWord(text)
	}
	if found := bytes.IndexByte(text[from:], t.separator); found >= 0 {
		return from + found
	}
	return len(text)
}

// endAdjoining ends a variable that the next follows directly, as in $host$uri$is_args$args.
func (t *template) endAdjoining(i int, text []byte, escapes bool) int {
	v, last := &t.variables[i], i
	if v.name == "is_args" {
		return len(text) - len(bytes.TrimPrefix(text, []byte("?")))
	}
	for len(t.variables[last].until) == 0 && last+1 < len(t.variables) {
		last++
	}
	if end := t.end(last, text, escapes); end >= 0 {
		text = text[:end]
	}
	if found := bytes.IndexByte(text, v.next); found >= 0 {
		return found
	}
	// Those that follow have no values, and so are dashes.
	for _, later := range t.variables[i+1 : last+1] {
		if later.name != "is_args" && !t.json {
			text = bytes.TrimSuffix(text, []byte("-"))
		}
	}
	return len(text)
}

// endProse gives a variable with no quotes the fewest words that leave just enough for the rest of the format.
func (t *template) endProse(i int, text []byte, escapes bool) int {
	const mostWords = 100
	end := -1
	for range mostWords {
		found := bytes.IndexByte(text[end+1:], ' ')
		if found < 0 {
			break
		}
		end += 1 + found
		if t.fits(i+1, text[end+1:], escapes) {
			return end
		}
	}
	return bytes.IndexByte(text, ' ')
}

// fits reports whether text is the variables from i on, and no more.
func (t *template) fits(i int, text []byte, escapes bool) bool {
	for ; i < len(t.variables); i++ {
		end := t.end(i, text, escapes)
		if end < 0 {
			return false
		}
		text = text[end+len(t.variables[i].until):]
	}
	return len(trimSpace(text)) == 0
}
