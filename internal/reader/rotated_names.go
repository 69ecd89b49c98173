package reader

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
)

// isRelated reports whether a name could be that of a copy of a log: app.log.1, app.log-20260101.gz or app-1.log.
func isRelated(log, path string) bool {
	log, path = unrotated(filepath.Base(log)), filepath.Base(path)
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(log, filepath.Ext(log)))
	return ok && (rest == "" || strings.ContainsRune(".-_~", rune(rest[0])))
}

// unrotated drops what rotation adds to a name: app.log.2.gz becomes app.log.
func unrotated(name string) string {
	if bare := strings.TrimRight(strings.TrimSuffix(name, ".gz"), "0123456789.-_"); filepath.Ext(bare) != "" {
		return bare
	}
	return name
}

// isRotation reports whether a name is a log's own, followed by a number or a date.
func isRotation(log, path string) bool {
	rest, ok := strings.CutPrefix(strings.TrimSuffix(filepath.Base(path), ".gz"), filepath.Base(log))
	return ok && len(rest) > 1 && strings.ContainsRune(".-_", rune(rest[0])) && unicode.IsDigit(rune(rest[1])) &&
		strings.Trim(rest, "0123456789.-_TZ:") == ""
}

// shape is a name without its digits, or the sign of compression.
func shape(path string) string {
	return strings.Join(strings.FieldsFunc(strings.TrimSuffix(filepath.Base(path), ".gz"), unicode.IsDigit), "#")
}

// compareAge orders two rotated names, the older first. Small numbers count back from the newest, and dates forwards.
func compareAge(a, b string) int {
	a, b = strings.TrimSuffix(a, ".gz"), strings.TrimSuffix(b, ".gz")
	number := func(path string) (int, bool) {
		n, err := strconv.Atoi(strings.TrimPrefix(filepath.Ext(path), "."))
		return n, err == nil && n < 10_000
	}
	if x, ok := number(a); ok {
		if y, ok := number(b); ok {
			return cmp.Compare(y, x)
		}
	}
	return cmp.Compare(a, b)
}
