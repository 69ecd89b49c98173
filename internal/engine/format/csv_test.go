package format

import (
	"encoding/binary"
	"strings"
	"testing"
)

func TestCSV(t *testing.T) {
	const texts, mixed = "a TEXT, b TEXT", "a TEXT, n BIGINT"
	checkReadings(t, []reading{
		{"quotes", "csv", texts, "a,b\n\"x,y\",\"say \"\"hi\"\"\"\n\"\"\"\",5\" disk\n", "x,y|say \"hi\"\n\"|5\" disk"},
		{"line breaks in quotes", "csv", mixed, "a,n\r\n\"x\r\n\r\ny\",1\r\nz,?\r\n", "x\r\n\r\ny|1\n!5 …"},
		{"a stray quote costs one line", "csv", mixed, "a,n\n\"x,1\ny,2\n\"z\",3\n\"w,4\nv,5\n", "y|2\nz|3\nv|5\n!2 …never closed\n!5 …never closed"},
		{"after a quote", "csv", texts, "a,b\n\"x\"y,1\n", "!2 …closing quote…"},
		{"empty is NULL", "csv", mixed, "a,n\nx,\n\"\",1\n x , 2 \n", "x|NULL\nNULL|1\n x |2"},
		{"trim", "csv & trim=true", texts, "a,b\n x ,\" y \"\n", "x| y "},
		{"widths", "csv", texts, "a,b\n1,2\n1\n1,2,3\n1,2,\n", "1|2\n!3 the row has 1 field, but the header has 2\n!4 …\n!5 …"},
		{"no lenient cast", "csv", "n BIGINT", "n\n12?3\n4\n", "4\n!2 …"},
		{"one column", "csv", "a TEXT", "a\nx y\n\n\"\"\na\n", "x y\nNULL\na"},
		{"missing column", "csv", mixed, "z,a\n1,x\n", "x|NULL"},
		{"values that are names", "csv", "a TEXT, b TEXT, c TEXT", "a,z\nx,y\nb,c\n", "x|NULL|NULL\nb|NULL|NULL"},
		{"loose names", "csv", "unit_price BIGINT, a TEXT, a_1 TEXT", "Unit Price,a,a\n1,x,y\n", "1|x|y"},
		{"no header", "csv", mixed, "x,1\na,2\n", "x|1\na|2"},
		{"years as names", "csv", "name TEXT, 2024 BIGINT, 2025 BIGINT", "name,2024,2025\nx,1,2\n", "x|1|2"},
		{"no header, and bars in text", "csv", mixed, "x|y|z,1\np|q|r,2\n", "x|y|z|1\np|q|r|2"},
		{"wrong header", "csv", mixed, "name,count\nx,1\n", "error: the header (name, count) names none of the columns (a, n)…"},
		{"by position", "csv & header=false & skip=1", texts, "name,count\nx,1\n", "x|1"},
		{"a total", "csv", mixed, "Title\na,n\nx,1\ny,2\nTotal,3\n", "x|1\ny|2\n!5 the row is the total of those above it"},
		{"not a total", "csv", mixed, "a,n\nx,1\ny,2\nTotal,4\n", "x|1\ny|2\nTotal|4"},
		{"a header in another order", "csv", texts, "a,b\n1,2\nB,a\n3,4\n\"a\",\"b\"\n5,6\n", "1|2\n4|3\n5|6"},
		{"a wider header", "csv", "a TEXT, n BIGINT, z BIGINT", "a,n\nx,1\nz,a,n\n7,y,2\n8,w,3\n9,v,4\n", "x|1|NULL\ny|2|7\nw|3|8\nv|4|9"},
		{"a narrower header", "csv", mixed, "a,z,n\nx,0,1\nn,a\n2,y\n", "x|1\ny|2"},
		{"one name is no header", "csv", texts, "a,b\na,x\nb,b\n", "a|x\nb|b"},
		{"remarks", "csv", mixed, "# made, today\n# by us\na,n\n# in mm, roughly\nx,1\n#restarted\n# padded,\n#f00,2\n#3,?\n", "x|1\n#f00|2\n!9 …"},
		{"no comments", "csv & comment=", mixed, "a,n\n# x,y\n# z,\n", "# z|NULL\n!2 …"},
		{"comments", "csv & comment=//", mixed, "// a;b;c\na,n\n//x,\"1\ny,2\n//z\",3\n#w,4\n", "y|2\n#w|4"},
		{"header only", "csv", mixed, "a,n", ""},
		{"empty", "csv", mixed, "", ""},
		{"tsv has bare quotes", "tsv", texts, "a\tb\n\"x\" y\t\"z\n\"p\tq\"\tr,s\n", "\"x\" y|\"z\np\tq|r,s"},
		{"tsv saved with commas", "tsv", mixed, "a,n\nx,1\n", "x|1"},
		{"tsv of one column", "tsv", "a TEXT", "a\nx,y\nz,w\n", "x,y\nz,w"},
		{"not UTF-8", "csv", mixed, "a,n,z\ncaf\xe9,1,\nx,2,\xe9\n", "x|2\n!2 column a: 'caf\\xE9' is not UTF-8…"},
		{"code page", "csv & encoding=windows-1252", mixed, "a,n\ncaf\xe9 \x80,1\nx,2\n", "café €|1\nx|2"},
		{"workbook", "csv", mixed, "PK\x03\x04....", "error: …Excel workbook…"},
		{"JSON and intervals", "csv", "j JSON, i INTERVAL", "j,i\n[1],90s\n{,1s\n", "[1]|00:01:30\n!3 …is not JSON"},
	})
}

func TestAmbiguousValuesAreNotGuessed(t *testing.T) {
	const number, date = "a TEXT, v DOUBLE", "a TEXT, t TIMESTAMP"
	checkReadings(t, []reading{
		{"no proof of the mark", "csv", number, "a;v\nx;1.234\ny;1,234\nz;7\n", "z|7.0\n!2 …decimal_separator…\n!3 …decimal_separator…"},
		{"comma proved", "csv", number, "a;v\nx;1,234\ny;0,5\nz;1.234\n", "x|1.234\ny|0.5\n!4 …decimal_separator…"},
		{"groups proved", "csv", number, "a;v\nx;1.234\ny;1.234,5\n", "x|1234.0\ny|1234.5"},
		{"point proved", "csv", number, "a;v\nx;1.234\ny;0.5\n", "x|1.234\ny|0.5"},
		{"text proves nothing", "csv", number, "a;v\n1.5;1.234\n", "!2 …"},
		{"declared columns come first", "csv", number, "a;v;list\nx;1.234;1,2\ny;0.5;\n", "x|1.234\ny|0.5"},
		{"whole thousands", "csv", "a TEXT, v BIGINT", "a;v\nx;45.000\n", "!2 …decimal_separator…"},
		{"commas in a comma file", "csv", number, "a,v\nx,\"1,234\"\ny,\"1,5\"\n", "!2 …decimal_separator…\n!3 …decimal_separator…"},
		{"mark given", "csv & decimal_separator=.", number, "a,v\nx,\"1,234\"\n", "x|1234.0"},
		{"no proof of the order", "csv", date, "a,t\nx,01/02/2026\n", "!2 …day or the month may be first…"},
		{"day first", "csv", date, "a,t\nx,01/02/2026\ny,13/02/2026 9:30\n", "x|2026-02-01T00:00:00Z\ny|2026-02-13T09:30:00Z"},
		{"month first", "csv", date, "a,t\nx,1/2/2026 1:05 PM\ny,2/13/2026\n", "x|2026-01-02T13:05:00Z\ny|2026-02-13T00:00:00Z"},
		{"both orders", "csv", date, "a,t\nx,13/02/2026\ny,02/13/2026\n", "!2 …\n!3 …"},
		{"order given", "csv & time_format=%d/%m/%Y & timezone=Asia/Tokyo", date, "a,t\nx,01/02/2026\n", "x|2026-01-31T15:00:00Z"},
		{"rounded by a spreadsheet", "csv", "id BIGINT", "id\n1.23457E+18\n1E+12\n1.5E+03\n1.23456789012E+11\n", "1500\n123456789012\n!2 …lost digits…\n!3 …lost digits…"},
		{"serial", "csv", date, "a,t\nx,46023.5\n", "!2 …time_format = 'excel'…"},
	})
}

// savedTables returns one table as people and programs save it.
func savedTables() map[string]string {
	const clean = "city,n,temp\nZürich 😀,1200,20.5\nOslo,3,-1234.25\nLima,7,3.0\n"
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	return map[string]string{
		"clean": clean, "CRLF": swap("\n", "\r\n"), "CR": swap("\n", "\r"), "no last line end": strings.TrimSpace(clean),
		"BOM": bom + clean, "UTF-16LE": inUTF16(bom+swap("\n", "\r\n", ",", "\t"), binary.LittleEndian),
		"UTF-16BE": inUTF16(bom+"Title 😀\n"+clean, binary.BigEndian), "UTF-16 unmarked": inUTF16(clean, binary.LittleEndian),
		"semicolons": swap(",", ";"), "decimal commas": swap(",", ";", ".", ","), "pipes": swap(",", "|"),
		"thousands": swap(",1200", ";1.200", "-1234.", "-1.234,", ",", ";", ".", ","), "spaced thousands": swap("1200", "1\u00a0200"),
		"sep line": "sep=;\n" + swap(",", ";"), "spaces": swap(",", ", "), "trailing delimiter": swap("\n", ",\n"),
		"delimiter after rows": swap("temp\n", "temp\n", "\n", ",\n"), "quoted": `"` + strings.TrimSuffix(swap(",", `","`, "\n", "\"\n\""), `"`),
		"title": "Readings by city\n\n" + clean, "padded title": "city,,\n,,\n" + clean, "details": "Exported,2026-01-01\nBy,\"a, b\"\n\n" + clean,
		"groups": "Where,What,\n" + clean, "empty rows": swap("Oslo", "\n  \n,,\nOslo") + ",,\n\n", "letter case": swap("city", "CITY", "temp", "Temp "),
		"joined": swap("Oslo", bom+"city,n,temp\nOslo"),
	}
}

func TestEverySavingOfATableReadsTheSame(t *testing.T) {
	const columns = "city TEXT, n BIGINT, temp DOUBLE"
	var readings []reading
	for name, input := range savedTables() {
		readings = append(readings, reading{name, "csv", columns, input, "Zürich 😀|1200|20.5\nOslo|3|-1234.25\nLima|7|3.0"})
		_, got, err := detect(formatOf(t, ""), "t.csv", []byte(input))
		if err != nil || !strings.EqualFold(describe(got.Columns), columns) {
			t.Errorf("%s: detected %s, %v", name, describe(got.Columns), err)
		}
	}
	checkReadings(t, readings)
}

func TestAFileWithNoHeaderAndOtherFieldsIsRefusedAsSuch(t *testing.T) {
	_, err := formatOf(t, "csv").Begin([]byte("b,2\nc,3\n"), true, schemaOf("s TEXT, t BIGINT, h BIGINT"))
	if err == nil || !matches(err.Error(), "the file has no header, and its first row (b, 2)…declare a column for each field…") {
		t.Error(err)
	}
}
