package spec

import (
	"fmt"
	"strings"
)

// Selector picks nodes: 'k=v,k2=v2' by labels, 'name=fra' by name. '*' and the empty selector pick all.
type Selector string

// ParseSelector checks a selector and removes its spaces.
func ParseSelector(text string) (Selector, error) {
	if strings.TrimSpace(text) == "*" {
		return "*", nil
	}
	var terms []string
	for term := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(term, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if key == "" || value == "" || strings.ContainsAny(key+value, "=!") {
			return "", fmt.Errorf("'%s' does not select nodes: write 'role=pop', 'name=fra' or '*'", text)
		}
		terms = append(terms, key+"="+value)
	}
	return Selector(strings.Join(terms, ",")), nil
}

// Matches reports whether the selector picks a node.
func (s Selector) Matches(name string, labels map[string]string) bool {
	if s == "" || s == "*" {
		return true
	}
	for term := range strings.SplitSeq(string(s), ",") {
		key, want, _ := strings.Cut(term, "=")
		got := labels[key]
		if key == "name" {
			got = name
		}
		if got != want {
			return false
		}
	}
	return true
}
