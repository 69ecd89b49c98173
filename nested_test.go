package weir_test

import (
	"os"
	"testing"
)

// The answers are DuckDB's.
func TestNestedValuesAreOrderedAsStructsAndLists(t *testing.T) {
	t.Chdir(t.TempDir())
	const input = `{"id":1,"x":2,"o":{"b":2,"a":1},"deep":{"a":0,"in":[{"z":2,"a":1}]},"f":[2.5]}
{"id":2,"x":0,"o":{"a":9,"b":1},"deep":{"in":[{"a":9, "z":1}],"a":0},"f":[Infinity]}
{"id":3,"x":-1,"o":{"a":0},"deep":{"in":[{"a":0}],"a":0},"f":[NaN]}
{"id":4,"x":4,"o":{"c":0,"\u0062":2},"deep":{"a":0,"in":[{"y":0,"z":2}]},"f":[-Infinity]}
`
	if err := os.WriteFile("t.jsonl", []byte(input), 0o600); err != nil {
		t.Fatal(err)
	}
	for query, want := range map[string]string{
		"SELECT id FROM t ORDER BY o":                                                           "2 1 4 3",
		"SELECT id FROM t ORDER BY o DESC LIMIT 2":                                              "3 4",
		"SELECT id FROM t ORDER BY deep":                                                        "2 1 4 3",
		`SELECT id FROM t ORDER BY deep['in']`:                                                  "2 1 4 3",
		"SELECT id FROM t ORDER BY [o]":                                                         "2 1 4 3",
		"SELECT id FROM (SELECT id, unnest(deep['in']) AS u FROM t) ORDER BY u":                 "2 1 4 3",
		"SELECT id FROM (SELECT DISTINCT id, o FROM t ORDER BY o LIMIT 1)":                      "2",
		"SELECT min(id) FROM t GROUP BY o ORDER BY o":                                           "2 1 4 3",
		"SELECT id FROM (SELECT id, o FROM t UNION ALL SELECT id, o FROM t ORDER BY o LIMIT 2)": "2 2",
		"SELECT id FROM t QUALIFY rank() OVER (ORDER BY o) = 1":                                 "2",
		"SELECT min(o).a, max(DISTINCT o).a, arg_min(id, o) lo, arg_max(id, o) hi FROM t":       "9,0,2,3",
		"SELECT t.id FROM t, t u WHERE u.id = 1 AND t.o < u.o":                                  "2",
		"SELECT least(t.o, NULL, u.o).a FROM t, t u WHERE u.id = 1 ORDER BY t.id":               "1 9 1 1",
		"SELECT DISTINCT id, o.a FROM t ORDER BY o.a":                                           "3,0 1,1 2,9 4,null",
		"SELECT id FROM t ORDER BY f":                                                           "4 1 2 3",
		"SELECT id FROM t ORDER BY [1 / x]":                                                     "3 4 1 2",
		"SELECT id FROM t WHERE f = [1 / x]":                                                    "2",
		"SELECT [1 / x]::TEXT, array_to_string([-1 / x], '') s FROM t WHERE id = 2":             "[inf],-inf",
	} {
		if got := brief(t, "WITH t AS (SELECT * FROM 't.jsonl') "+query); got != want {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
}
