package format

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

// parameter is one name="value" of RFC 5424's structured data. One with no name stands for the start of its element.
type parameter struct{ element, name, value []byte }

// setStructuredData turns [id a="1" b="2" b="3"] into {"id":{"a":"1","b":["2","3"]}}, and returns what follows it.
func (d *Decoder) setStructuredData(text []byte) (rest []byte, ok bool) {
	var room [8]parameter
	parameters := room[:0]
	for len(text) > 0 && text[0] == '[' {
		end := 1
		for end < len(text) && text[end] != ' ' && text[end] != ']' {
			end++
		}
		if end < 2 {
			return nil, false
		}
		element := text[1:end]
		parameters = append(parameters, parameter{element: element})
		for text = text[end:]; len(text) > 0 && text[0] == ' '; {
			for end = 1; end < len(text) && text[end] != '=' && text[end] != ' ' && text[end] != ']'; {
				end++
			}
			name := text[1:end]
			value, ok := bytes.CutPrefix(text[end:], []byte(`="`))
			end = closingQuote(value)
			if !ok || end < 0 || len(name) == 0 {
				return nil, false
			}
			parameters, text = append(parameters, parameter{element, name, value[:end]}), value[end+1:]
		}
		if len(text) == 0 || text[0] != ']' {
			return nil, false
		}
		text = text[1:]
	}
	if i := d.slots[syslogData]; i >= 0 && (d.columns[i].needed || d.columns[i].typ != batch.JSON) {
		start := len(d.arena)
		d.arena = d.appendParameters(d.arena, parameters, gather(parameters))
		d.columns[i].text, d.columns[i].kind = d.arena[start:], jsonOther
	}
	return text, true
}

func (p *parameter) sameAs(other *parameter) bool {
	return bytes.Equal(p.name, other.name) && bytes.Equal(p.element, other.element)
}

// gather moves each repeated element or parameter up to the first of its name. It reports whether there may be any.
func gather(parameters []parameter) bool {
	const few = 32
	repeats := len(parameters) > few
	for i := 1; i < len(parameters) && !repeats; i++ {
		for j := range i {
			repeats = repeats || parameters[i].sameAs(&parameters[j])
		}
	}
	if !repeats {
		return false
	}
	first := map[[2]string]int{}
	for i, p := range slices.Backward(parameters) {
		first[[2]string{string(p.element), string(p.name)}] = i
	}
	place := func(element, name []byte) int { return first[[2]string{string(element), string(name)}] }
	slices.SortStableFunc(parameters, func(a, b parameter) int {
		return cmp.Or(place(a.element, nil)-place(b.element, nil), place(a.element, a.name)-place(b.element, b.name))
	})
	return true
}

func (d *Decoder) appendParameters(dst []byte, parameters []parameter, repeats bool) []byte {
	for i := range parameters {
		p := &parameters[i]
		again := repeats && i > 0 && p.sameAs(&parameters[i-1])
		more := repeats && i+1 < len(parameters) && p.sameAs(&parameters[i+1])
		if p.name == nil {
			if i == 0 {
				dst = append(jsonscan.Quote(append(dst, '{'), p.element), ":{"...)
			} else if !again {
				dst = append(jsonscan.Quote(append(dst, "},"...), p.element), ":{"...)
			}
			continue
		}
		if parameters[i-1].name != nil {
			dst = append(dst, ',')
		}
		if !again {
			dst = append(jsonscan.Quote(dst, p.name), ':')
			if more {
				dst = append(dst, '[')
			}
		}
		dst = jsonscan.Quote(dst, d.unescapeParameter(p.value))
		if again && !more {
			dst = append(dst, ']')
		}
	}
	return append(dst, "}}"...)
}

func (d *Decoder) unescapeParameter(value []byte) []byte {
	if bytes.IndexByte(value, '\\') < 0 {
		return value
	}
	d.scratch = d.scratch[:0]
	for i := 0; i < len(value); i++ {
		if value[i] == '\\' && i+1 < len(value) && strings.IndexByte(`"\]`, value[i+1]) >= 0 {
			i++
		}
		d.scratch = append(d.scratch, value[i])
	}
	return d.scratch
}
