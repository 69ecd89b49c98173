package file

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// isRelated reports whether a name could be that of a copy of a log: app.log.1, app.log-20260101.gz or app-1.log.
func isRelated(log, path string) bool {
	log, path = unrotated(filepath.Base(log)), filepath.Base(path)
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(log, filepath.Ext(log)))
	return ok && (rest == "" || strings.ContainsRune(".-_~", rune(rest[0])))
}

// unrotated drops what rotation adds to the end of a name: app.log.2.gz becomes app.log.
func unrotated(name string) string {
	if bare := strings.TrimRight(unzippedName(name), "0123456789.-_"); filepath.Ext(bare) != "" {
		return bare
	}
	return name
}

func unzippedName(path string) string {
	if ext := filepath.Ext(path); ext == ".gz" || ext == ".zst" {
		return strings.TrimSuffix(path, ext)
	}
	return path
}

func isZippedName(path string) bool { return unzippedName(path) != path }

// isRotation reports whether a name is a log's own with a number or a date, at the end or before an extension.
func isRotation(log, path string) bool {
	log, name := filepath.Base(log), filepath.Base(path)
	for at := range len(log) + 1 {
		if at < len(log) && log[at] != '.' {
			continue
		}
		rest, starts := strings.CutPrefix(name, log[:at])
		mark, ends := strings.CutSuffix(unzippedName(rest), unzippedName(log[at:]))
		if !starts || !ends || len(mark) < 2 || !strings.ContainsRune(".-_", rune(mark[0])) || !unicode.IsDigit(rune(mark[1])) ||
			strings.Trim(mark, "0123456789.-_TZ:") != "" {
			continue
		}
		// app-2.log and app.8080.log are more likely to be the logs of other processes.
		counted, dated := mark[0] == '.' && len(mark) <= len(".999"), len(mark) >= len("-20060102")
		if at == len(log) || counted || dated || isZippedName(name) && !isZippedName(log) {
			return true
		}
	}
	return false
}

// shape is a name without its digits, or the sign of compression.
func shape(path string) string {
	return strings.Join(strings.FieldsFunc(unzippedName(filepath.Base(path)), unicode.IsDigit), "#")
}

// numbersAdded returns the runs of digits that rotation has added to a log's name.
func numbersAdded(log, path string) []string {
	digits := func(path string) []string {
		return strings.FieldsFunc(filepath.Base(path), func(r rune) bool { return !unicode.IsDigit(r) })
	}
	added := digits(path)
	for _, own := range digits(log) {
		if i := slices.Index(added, own); i >= 0 {
			added = slices.Delete(added, i, i+1)
		}
	}
	return added
}

// counter returns the number of a generation that has no date in its name.
func counter(log, path string) (int, bool) {
	added := numbersAdded(log, path)
	if len(added) != 1 || len(added[0]) > 4 {
		return 0, false
	}
	n, err := strconv.Atoi(added[0])
	return n, err == nil
}

// compareAge orders two generations of a log, the older first. It returns 0 if nothing tells.
//
// Their times decide, since tools count in either direction and spell dates in any order. But compressing a file can
// renew its time, so that it seems newer than one that is still plain.
func compareAge(log string, a, b entry) int {
	byTime := a.info.ModTime().Compare(b.info.ModTime())
	renewed := byTime > 0 && isZippedName(a.path) && !isZippedName(b.path) || byTime < 0 && isZippedName(b.path) && !isZippedName(a.path)
	if byTime != 0 && !renewed || shape(a.path) != shape(b.path) {
		return byTime
	}
	// Where the names do not tell either, the compressed one is the older.
	return cmp.Or(compareNames(log, a.path, b.path), -byTime)
}

// compareNames orders two rotated names of one shape, the older first. A counter by itself counts back from the newest,
// and all else forwards. It returns 0 for dates whose order depends on whether the day or the month comes first.
func compareNames(log, a, b string) int {
	x, counted := counter(log, a)
	if y, ok := counter(log, b); ok && counted {
		return cmp.Compare(y, x)
	}
	as, bs := numbersAdded(log, a), numbersAdded(log, b)
	var orders []int
	for _, layout := range []string{"20060102", "02012006", "01022006"} {
		if s, t := leadingDate(layout, as), leadingDate(layout, bs); !s.IsZero() && !t.IsZero() && !s.Equal(t) {
			orders = append(orders, s.Compare(t))
		}
	}
	if orders = slices.Compact(orders); len(orders) > 1 {
		return 0
	} else if len(orders) == 1 {
		return orders[0]
	}
	return slices.CompareFunc(as, bs, func(x, y string) int { return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y)) })
}

// leadingDate returns the date that some numbers start with, or the zero time.
func leadingDate(layout string, numbers []string) time.Time {
	digits := strings.Join(numbers, "")
	date, err := time.Parse(layout, digits[:min(len(digits), len(layout))])
	if err != nil || date.Year()/100 != 20 {
		return time.Time{}
	}
	return date
}
