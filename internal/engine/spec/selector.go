package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/xslices"
)

// Selector picks the nodes that meet all its terms, as in 'role=pop,region!=test,name in (fra,ams)'. The key name is the
// node's name, and any other is a label. '*' and the empty selector pick all.
type Selector string

// term holds if a key has one of the values or, when negated, none of them.
type term struct {
	key     string
	values  []string
	negated bool
}

var (
	listTerm  = regexp.MustCompile(`(?i)^([^=!,]+?)\s+(not\s+)?in\s*\(([^=!()]*)\)\s*(,|$)`)
	listStart = regexp.MustCompile(`(?i)\sin\s*\(`) // in a key, it shows that a comma is missing
)

// cutTerm reads the first term of a selector. It leaves the comma that follows.
func cutTerm(text string) (t term, rest string) {
	first, _, _ := strings.Cut(text, ",")
	if key, value, ok := strings.Cut(first, "="); ok {
		t.key, t.negated = strings.CutSuffix(key, "!")
		t.values, rest = []string{value}, text[len(first):]
	} else if m := listTerm.FindStringSubmatch(text); m != nil {
		t, rest = term{m[1], strings.Split(m[3], ","), m[2] != ""}, text[len(m[0])-len(m[4]):]
	}
	t.key, t.values = strings.TrimSpace(t.key), xslices.Map(t.values, strings.TrimSpace)
	return t, rest
}

func (t term) String() string {
	is, in := "=", " in ("
	if t.negated {
		is, in = "!=", " not in ("
	}
	if len(t.values) == 1 {
		return t.key + is + t.values[0]
	}
	return t.key + in + strings.Join(t.values, ",") + ")"
}

// IsLabelText reports whether a selector can hold this as a key or a value.
func IsLabelText(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && !strings.ContainsAny(text, "=!,")
}

// ParseSelector checks a selector and removes its spaces.
func ParseSelector(text string) (Selector, error) {
	if strings.TrimSpace(text) == "*" {
		return "*", nil
	}
	var terms []string
	for rest, more := text, true; more; rest, more = strings.CutPrefix(rest, ",") {
		var t term
		if t, rest = cutTerm(rest); !IsLabelText(t.key) || listStart.MatchString(t.key) || !xslices.All(t.values, IsLabelText) {
			return "", fmt.Errorf("'%s' does not select nodes: write 'role=pop', 'region!=test', 'name in (fra, ams)' or '*'", text)
		}
		// These would exclude no node, or pick none, and nothing would show it.
		if (t.negated || len(t.values) > 1) && slices.ContainsFunc(t.values, func(v string) bool { return strings.ContainsAny(v[:1], `'"(`) }) {
			return "", fmt.Errorf("'%s' does not select nodes: write values bare, as in 'region!=test' or 'name not in (fra, ams)'", text)
		}
		terms = append(terms, t.String())
	}
	return Selector(strings.Join(terms, ",")), nil
}

// Matches reports whether the selector picks a node.
func (s Selector) Matches(name string, labels map[string]string) bool {
	if s == "" || s == "*" {
		return true
	}
	for rest, more := string(s), true; more; rest, more = strings.CutPrefix(rest, ",") {
		var t term
		t, rest = cutTerm(rest)
		got := labels[t.key]
		if t.key == "name" {
			got = name
		}
		if slices.Contains(t.values, got) == t.negated {
			return false
		}
	}
	return true
}

// And returns the selector of the nodes that both pick.
func (s Selector) And(other Selector) Selector {
	switch {
	case other == "" || other == "*":
		return s
	case s == "" || s == "*":
		return other
	}
	return s + "," + other
}
