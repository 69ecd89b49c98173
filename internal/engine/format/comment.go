package format

import "bytes"

// With the option comment, exactly the lines that start with its text are skipped. Without it, a line that looks like a
// comment is skipped only if it is no good row.

func (f *Format) isComment(line []byte) bool { return isComment(line, f.comment) }

func isComment(line []byte, prefix string) bool {
	return prefix != "" && hasPrefix(unindent(line), prefix)
}

// unindent leaves tabs, which may part fields.
func unindent(line []byte) []byte {
	for len(line) > 0 && line[0] == ' ' {
		line = line[1:]
	}
	return line
}

// isRemark reports whether a line starts with a # or // that is no part of a word.
func isRemark(line []byte) bool {
	line = unindent(line)
	if hasPrefix(line, "//") {
		line = line[1:]
	} else if !hasPrefix(line, "#") {
		return false
	}
	return len(line) == 1 || line[1] <= ' ' || line[1] == line[0]
}

// isNoRow reports whether a record that would be rejected is a comment or a header. In a table, #12,x is rather a bad row.
func (d *Decoder) isNoRow(record []byte) bool {
	if d.layout.isOnlyName(record) {
		return true
	}
	return !d.format.commentGiven &&
		(isRemark(record) || hasPrefix(record, "#") && record[1]-'0' > 9 && bytes.IndexByte(record, d.layout.Delimiter) < 0)
}

// isProse reports whether a table's row is a remark although it may fit: it has one field only, or the spaces of a sentence.
func (d *Decoder) isProse(record []byte, fields [][]byte) bool {
	return isRemark(record) && !d.format.commentGiven && len(d.slots) > 1 && (isBlank(fields[1:]) || !d.layout.Padded && isPadded(fields))
}

// cutComment drops a comment after a table's value, as in 9 # by hand, and reports whether there was one. It is not for text.
func (d *Decoder) cutComment(c *column) bool {
	marker := " # "
	if d.format.commentGiven {
		marker = d.format.comment
	}
	at := bytes.Index(c.text, []byte(marker))
	if at <= 0 || d.layout.Delimiter == 0 || c.typ.IsBytes() {
		return false
	}
	c.text = c.text[:at]
	return true
}

// skipComments passes over the whole lines at the start that have a prefix, and has later ones left out of its rows.
func (h *fileHead) skipComments(prefix string) {
	for h.comment = prefix; isComment(h.text, prefix) && lineSize(h.text, h.whole) > 0; {
		h.text = h.text[lineSize(h.text, h.whole):]
	}
}

// skipNotes passes over the comments or remarks at the start. Above a table's rows it keeps the last remark, which may be
// the header.
func (f *Format) skipNotes(h *fileHead) {
	if f.commentGiven {
		h.skipComments(f.comment)
		return
	}
	table := f.Delimited()
	if table && hasPrefix(h.text, "#TYPE ") { // as PowerShell's Export-Csv writes
		h.text = h.text[lineSize(h.text, h.whole):]
	}
	last := h.text
	for isRemark(h.text) && lineSize(h.text, h.whole) > 0 {
		last, h.text = h.text, h.text[lineSize(h.text, h.whole):]
	}
	if table && len(bytes.TrimSpace(h.text)) > 0 && !hasPrefix(last, "//") {
		h.text = last
	}
}
