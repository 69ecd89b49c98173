package format

import (
	"bytes"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

// Bounds on what a survey learns of nested objects, whose keys may be data.
const (
	sampledValues = 256 // of a column in a block
	maxMembers    = 200
	maxMemberPath = 256 // bytes
)

// members has the paths of a column's nested keys, in the order in which they first came, which is the order in which
// objects are sorted by them. Each key of a path is in JSON's quotes, and ends in a line feed. Arrays add nothing to a path.
type members []string

func (m *members) add(path []byte) {
	if len(*m) < maxMembers && len(path) <= maxMemberPath && !slices.ContainsFunc(*m, func(known string) bool { return known == string(path) }) {
		*m = append(*m, string(path))
	}
}

// observe adds the keys in the valid JSON value that starts at i, and returns where it ends.
func (m *members) observe(path, text []byte, i int) int {
	opener := text[i]
	if opener != '{' && opener != '[' {
		return jsonscan.Value(text, i, 0)
	}
	for i = jsonscan.Space(text, i+1); text[i] != '}' && text[i] != ']'; {
		inner := path
		if opener == '{' {
			nameEnd, next := jsonscan.Key(text, i)
			inner = append(append(path, text[i:nameEnd]...), '\n')
			m.add(inner)
			i = next
		}
		i = jsonscan.Space(text, m.observe(inner, text, i))
		if text[i] == ',' {
			i = jsonscan.Space(text, i+1)
		}
	}
	return i + 1
}

// appendOutline writes the keys under a path as an object whose values are the outlines of their own keys.
func (m members) appendOutline(dst []byte, path string) []byte {
	dst = append(dst, '{')
	for _, member := range m {
		if key, under := strings.CutPrefix(member, path); under && strings.Count(key, "\n") == 1 {
			dst = append(append(dst, strings.TrimSpace(key)...), ':')
			dst = append(m.appendOutline(dst, member), ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}
