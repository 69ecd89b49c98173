package sql

import (
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func (p *parser) statement() Statement {
	start := p.peek().Pos
	switch {
	case p.accept("CREATE", "SOURCE"):
		return p.createSource(start)
	case p.accept("CREATE", "SINK"):
		name := p.createdName("sink")
		p.refuse("a sink takes its columns from its query; remove this list", "(")
		return &CreateSink{Pos: start, Name: name, Options: p.options()}
	case p.accept("CREATE", "VIEW"):
		return p.createView(start)
	case p.accept("CREATE", "QUERY"):
		return p.createQuery(start)
	case p.accept("CREATE"):
		p.refuse("a view is not stored; for results that are, write CREATE QUERY name INTO sink AS SELECT ...", "MATERIALIZED")
		p.refuse("OR REPLACE is not supported; use weir apply --replace", "OR")
		p.expected("SOURCE, SINK, VIEW or QUERY", "SOURCE", "SINK", "VIEW", "QUERY")
	case p.startsQuery(0), p.sees("("):
		return p.outerQuery()
	}
	p.refuse("INSERT is not supported; write CREATE QUERY name INTO sink AS SELECT ...", "INSERT")
	p.refuse("DROP is not supported; use weir rm NAME", "DROP")
	p.refuse("EXPLAIN is a command: weir explain 'SELECT ...'", "EXPLAIN")
	p.expected("SELECT or CREATE", "SELECT", "CREATE", "WITH")
	return nil
}

// outerQuery reads a statement's query, and makes sure that its canonical text can be read back.
func (p *parser) outerQuery() *Query {
	q := p.query()
	if len(Format(q)) > MaxScript {
		p.fail(q, "written out in full, this query is over the limit of %d bytes; move long lists into a lookup table", MaxScript)
	}
	return q
}

func (p *parser) createdName(kind string) Ident {
	p.refuse("IF NOT EXISTS is not needed: applying the same script again changes nothing", "IF", "NOT")
	return p.name("a name for the " + kind)
}

func (p *parser) createSource(start Pos) *CreateSource {
	s := &CreateSource{Pos: start, Name: p.createdName("source")}
	if p.sees("(") {
		seen := map[string]bool{}
		p.bracketed("(", ")", func() {
			if p.ahead(1).key == "AS" {
				name := p.columnName(seen)
				p.expect("AS")
				s.Computed = append(s.Computed, ComputedDef{Name: name, Value: p.expr()})
				return
			}
			if !p.sees("WATERMARK", "FOR") {
				s.Columns = append(s.Columns, p.columnDef(seen))
				return
			}
			if s.Watermark != nil {
				p.fail(p.peek(), "a source has only one WATERMARK; remove one")
			}
			s.Watermark = p.watermark()
		})
	}
	s.Options = p.options()
	return s
}

func (p *parser) columnName(seen map[string]bool) Ident {
	name := p.label("a column name")
	if seen[strings.ToLower(name.Text)] {
		p.fail(name, "the column %s is declared twice; names ignore letter case", QuoteName(name.Text))
	}
	seen[strings.ToLower(name.Text)] = true
	return name
}

func (p *parser) columnDef(seen map[string]bool) ColumnDef {
	name := p.columnName(seen)
	p.refuse("only a source has computed columns; compute it in the query", "AS")
	at := p.peek()
	var declared Cast
	p.typeName(&declared)
	if declared.Type == batch.HugeInt {
		p.fail(at, "a column cannot be HUGEINT; use BIGINT, or TEXT to keep more digits")
	}
	for _, word := range []string{"AS", "GENERATED"} {
		p.refuse("a computed column is written "+QuoteName(name.Text)+" AS expression, with no type", word)
	}
	p.refuse("NOT NULL is not supported; filter with WHERE "+QuoteName(name.Text)+" IS NOT NULL", "NOT", "NULL")
	return ColumnDef{Name: name, Type: declared.Type, Date: declared.Date}
}

func (p *parser) watermark() *Watermark {
	w := &Watermark{Pos: p.peek().Pos}
	p.expect("WATERMARK", "FOR")
	w.Column = p.label("the time column")
	p.expect("AS")
	again := p.label("the time column")
	if p.accept("-") {
		w.Allowance = p.checkHeight(p.operand(sumLevel + 1))
	}
	if !strings.EqualFold(again.Text, w.Column.Text) || !p.sees(",") && !p.sees(")") {
		p.fail(again, "a watermark is written WATERMARK FOR %[1]s AS %[1]s - INTERVAL '5 seconds'", QuoteName(w.Column.Text))
	}
	return w
}

func (p *parser) createView(start Pos) *CreateView {
	v := &CreateView{Pos: start, Name: p.createdName("view")}
	if p.sees("(") {
		v.Columns = p.names()
	}
	p.expect("AS")
	v.Query = p.outerQuery()
	return v
}

func (p *parser) createQuery(start Pos) *CreateQuery {
	q := &CreateQuery{Pos: start, Name: p.createdName("query")}
	if p.accept("INTO") {
		q.Into = p.name("the name of a sink")
	}
	if p.sees("WITH") {
		q.Options = p.options()
	}
	p.refuse("INTO comes before WITH: CREATE QUERY name INTO sink WITH (...) AS SELECT ...", "INTO")
	if !p.accept("AS") {
		p.expected("INTO, WITH or AS", "INTO", "WITH", "AS")
	}
	q.Query = p.outerQuery()
	return q
}

func (p *parser) options() []Option {
	if !p.accept("WITH") {
		p.expected("WITH (option = 'value', ...)", "WITH")
	}
	var options []Option
	seen := map[string]bool{}
	p.bracketed("(", ")", func() {
		o := Option{Pos: p.peek().Pos, Key: p.optionKey()}
		if seen[o.Key] {
			p.fail(o, "the option %s is given twice; remove one", o.Key)
		}
		seen[o.Key] = true
		p.expect("=")
		o.Value = p.optionValue()
		options = append(options, o)
	})
	return options
}

func (p *parser) optionKey() string {
	if p.peek().kind == stringToken {
		return strings.ToLower(p.advance().text)
	}
	parts := []string{p.label("an option's name").Text}
	for p.accept(".") {
		parts = append(parts, p.label("an option's name").Text)
	}
	return strings.ToLower(strings.Join(parts, "."))
}

func (p *parser) optionValue() string {
	switch t := p.peek(); {
	case t.key == "TRUE", t.key == "FALSE":
		return strings.ToLower(p.advance().text)
	case t.kind == stringToken, t.kind == numberToken:
		return p.advance().text
	case t.key == "-" && p.ahead(1).kind == numberToken:
		return p.advance().text + p.advance().text
	case t.key == "INTERVAL":
		p.unexpected("a value", "; a duration is written like '5s' or '1m'")
	case t.kind == wordToken, t.kind == quotedToken:
		p.unexpected("a value", "; write it in single quotes: "+QuoteText(t.text))
	default:
		p.expected("a value")
	}
	return ""
}

// typeName reads the type of a cast. DATE is a Timestamp at midnight.
func (p *parser) typeName(into *Cast) {
	word := p.peek()
	if word.kind != wordToken {
		p.expected("a type such as TEXT, BIGINT, DOUBLE or TIMESTAMP")
	}
	p.advance()
	t, refusal := lookupType(word.key)
	if t == 0 {
		p.fail(word, "%s", refusal)
	}
	_ = word.key == "DOUBLE" && p.accept("PRECISION") || word.key == "CHARACTER" && p.accept("VARYING")
	if (t == batch.Text || t == batch.Timestamp) && p.sees("(") && p.ahead(1).kind == numberToken {
		p.advance()
		size := p.advance() // the length of text limits nothing
		if digits, err := strconv.Atoi(size.text); t == batch.Timestamp && word.key != "DATE" {
			into.Precision = &digits
			if err != nil {
				p.fail(size, "a timestamp's precision is a number of digits, such as 3")
			}
		}
		p.expect(")")
	}
	if t == batch.Timestamp {
		_ = p.accept("WITH", "TIME", "ZONE") || p.accept("WITHOUT", "TIME", "ZONE")
	}
	p.refuse("list types are not supported; use JSON, whose arrays serve as lists", "[", "]")
	into.Type, into.Date = t, word.key == "DATE"
}

// lookupType returns the type of that name, or else 0 and the reason.
func lookupType(key string) (batch.Type, string) {
	switch key {
	case "BOOLEAN", "BOOL":
		return batch.Boolean, ""
	case "BIGINT", "INT", "INTEGER", "SMALLINT", "TINYINT", "LONG", "INT2", "INT4", "INT8", "INT32", "INT64":
		return batch.BigInt, ""
	case "HUGEINT", "INT128":
		return batch.HugeInt, ""
	case "DOUBLE", "FLOAT", "REAL", "FLOAT4", "FLOAT8":
		return batch.Double, ""
	case "TEXT", "VARCHAR", "STRING", "CHAR", "CHARACTER":
		return batch.Text, ""
	case "TIMESTAMP", "DATETIME", "TIMESTAMPTZ", "TIMESTAMP_NS", "TIMESTAMP_LTZ", "DATE":
		return batch.Timestamp, ""
	case "INTERVAL":
		return batch.Interval, ""
	case "JSON", "JSONB":
		return batch.JSON, ""
	case "DECIMAL", "NUMERIC", "DEC":
		return 0, key + " is not supported; use BIGINT in the smallest unit for exact amounts, or DOUBLE"
	case "STRUCT", "MAP", "ROW", "ARRAY", "LIST":
		return 0, key + " is not supported; use JSON, and read its fields as column.field or column->>'field'"
	case "TIME":
		return 0, "TIME is not supported; use TIMESTAMP, or strftime(t, '%H:%M:%S') for the time of day"
	case "UUID", "INET", "BLOB", "ENUM":
		return 0, key + " is not supported; use TEXT"
	}
	choices := strings.Fields("BOOLEAN BIGINT INTEGER DOUBLE TEXT VARCHAR TIMESTAMP INTERVAL JSON")
	return 0, "unknown type " + key + spec.Hint(key, choices)
}
