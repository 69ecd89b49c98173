package weir_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/weirstream/weir"
)

// TestAsProgram is the outside program of the other tests: it replaces its first argument with its second, in which a ;
// is a line break, and fails on a line that then has POISON in it.
func TestAsProgram(t *testing.T) {
	if flag.NArg() != 2 {
		t.Skip("it is run by the other tests")
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		line := strings.ReplaceAll(strings.ReplaceAll(lines.Text(), flag.Arg(0), flag.Arg(1)), ";", "\n")
		if strings.Contains(line, "POISON") {
			os.Exit(1)
		}
		fmt.Println(line)
	}
	os.Exit(0)
}

func replacing(old, with string) []string {
	self, _ := os.Executable()
	return []string{self, "-test.run=^TestAsProgram$", old, with}
}

func number(state []byte) int { n, _ := strconv.Atoi(string(state)); return n }

func testExtensions() weir.Extensions {
	return weir.Extensions{
		Sources: map[string]weir.Source{
			"readings": readings,
			"broken":   func(context.Context, weir.Input) error { panic("no cable") },
		},
		Programs: map[string][]string{
			"same": replacing("x", "x"), "rename": replacing("celsius", "c"), "shift": replacing("09:00:20", "09:00:21"),
			"garble": replacing(`"celsius":9`, `"celsius":"hot"`), "choke": replacing(`"celsius":9`, "POISON"),
			"double": replacing("}", `};{"celsius":100}`),
		},
		Aggregates: map[string]weir.Aggregate{"product": {
			Returns: "bigint",
			Add: func(state []byte, args []json.RawMessage) ([]byte, error) {
				if string(args[0]) == "0" {
					panic("zero")
				}
				return fmt.Append(nil, max(1, number(state))*number(args[0])), nil
			},
			Merge: func(a, b []byte) ([]byte, error) { return fmt.Append(nil, number(a)*number(b)), nil },
			Final: func(state []byte) (json.RawMessage, error) { return state, nil },
		}},
		Operators: map[string]weir.Operator{"tally": {Process: func(state []byte, row json.RawMessage, emit func(json.RawMessage)) ([]byte, error) {
			state = fmt.Append(state[:0], number(state)+1)
			emit(fmt.Appendf(nil, `{"n":%s}`, state))
			if strings.Contains(string(row), `"fail":true`) {
				return state, errors.New("told to")
			}
			return state, nil
		}}},
	}
}

// brief runs a query, and returns its values with rows parted by spaces, or else its error.
func brief(t *testing.T, query string) string {
	var rows []string
	for row, err := range weir.Run(t.Context(), declareReadings+query, testExtensions()) {
		if err != nil {
			return err.Error()
		}
		var values []string
		for field := range strings.SplitSeq(strings.Trim(string(row), "{}"), ",") {
			_, value, _ := strings.Cut(field, ":")
			values = append(values, strings.Trim(value, `"`))
		}
		rows = append(rows, strings.Join(values, ","))
	}
	return strings.Join(rows, " ")
}

func TestAnswers(t *testing.T) {
	const minute = "time, INTERVAL '1 minute')"
	const minutes = "(SELECT window_start, window_end, sum(celsius) AS celsius FROM TUMBLE(temps, " + minute + " GROUP BY ALL)"
	for query, want := range map[string]string{
		"SELECT _node, sum(celsius) FROM TUMBLE(PROGRAM(temps, 'same'), " + minute + " GROUP BY window_start, _node":                      "local,17 local,15",
		"SELECT p.c FROM PROGRAM(temps, 'rename') (c DOUBLE) AS p WHERE c > 4":                                                            "9.0 9.0",
		"SELECT sum(celsius) FROM PROGRAM(temps, 'double') (celsius BIGINT)":                                                              "632",
		"SELECT sum(c) FROM TUMBLE(PROGRAM(" + minutes + ", 'rename') (window_start TIMESTAMP, c BIGINT), window_start, INTERVAL 1 HOUR)": "32",
		"SELECT celsius FROM PROGRAM(" + minutes + ", 'same')":                                                                            "17 15",
		"SELECT celsius FROM PROGRAM(temps, 'same') WHERE celsius = 4 UNION ALL SELECT celsius FROM " + minutes:                           "4 4 17 15",
		// Bad rows are dropped one by one.
		"SELECT celsius FROM PROGRAM(temps, 'shift')":  "4 9 9 3 3",
		"SELECT celsius FROM PROGRAM(temps, 'garble')": "4 4 3 3",
		"SELECT celsius FROM PROGRAM(temps, 'choke')":  "4 4 3 3",

		"SELECT product(celsius) + 1 FROM HOP(temps, time, INTERVAL '1 minute', INTERVAL '2 minutes') GROUP BY window_start": "145 11665 82",
		"SELECT product(celsius), window_end FROM SESSION(temps, time, INTERVAL 1 MINUTE) GROUP BY ALL":                      "11664,2026-03-02T09:02:40Z",
		"SELECT product(celsius) FILTER (WHERE celsius > 8), product(celsius) FILTER (WHERE celsius > 9) FROM temps":         "81,null",
		"SELECT product(celsius - 3) AS p FROM TUMBLE(temps, " + minute + " GROUP BY window_start HAVING p > 0":              "6",

		"SELECT n FROM OPERATOR(temps, 'tally', time, celsius > 8) (n BIGINT)":                                                    "1 2 1 2 3 4",
		"SELECT n FROM OPERATOR((SELECT time, celsius = 9 AS fail FROM temps), 'tally', time) (n BIGINT)":                         "1 2 3 4",
		"SELECT sum(n) FROM TUMBLE(OPERATOR(temps, 'tally', time, _node) (n BIGINT), " + minute + " GROUP BY window_start, _node": "6 15",
		"SELECT n, celsius FROM OPERATOR(" + minutes + ", 'tally', window_end) (n BIGINT)":                                        "1,17 2,15",
	} {
		if got := brief(t, query); got != want {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT * FROM PROGRAM(temps, 'sane')":                                                             "node local, which reads temps, has no program sane: declare it with --program sane=COMMAND; or did you mean same?",
		"SELECT * FROM PROGRAM((SELECT count(*) FROM temps), 'other')":                                     "no node that could host its merge has the program other",
		"SELECT * FROM PROGRAM(temps)":                                                                     "write PROGRAM(table, 'name')",
		"SELECT * FROM PROGRAM(temps, same)":                                                               "put its name in single quotes",
		"SELECT * FROM PROGRAM(temps, '/bin/sh')":                                                          "is not a name",
		"CREATE QUERY q WITH (overload = 'sample') AS SELECT * FROM PROGRAM(temps, 'same')":                "use overload = 'delay'",
		"CREATE QUERY q WITH (overload = 'sample') AS SELECT product(celsius) FROM temps":                  "sampling would bias product",
		"SELECT * FROM OPERATOR(temps, 'tally', time)":                                                     "the columns that it emits",
		"SELECT * FROM OPERATOR(temps, 'tally', unit) (n BIGINT)":                                          "name the time first",
		"SELECT * FROM OPERATOR(temps, 'tally', time) (unit TEXT)":                                         "has unit already",
		"SELECT product(DISTINCT celsius) FROM temps":                                                      "neither DISTINCT",
		"SELECT celsius FROM temps WHERE product(celsius) > 1":                                             "product is an aggregate",
		"CREATE SINK s WITH (connector = 'go', name = 'db'); CREATE QUERY q INTO s AS SELECT * FROM temps": "which writes s, has no sink db",
		"CREATE SOURCE b (x BIGINT) WITH (connector = 'go', name = 'broken'); SELECT * FROM b":             "panic: no cable",
		"CREATE SOURCE m (rtt DOUBLE) WITH (connector = 'overlay', measure = 'round_trips')":               "round_trips has no column rtt",
	} {
		if got := brief(t, query); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
}

func TestBadConfigurations(t *testing.T) {
	whole := testExtensions().Aggregates["product"]
	untyped := whole
	untyped.Returns = "DECIMAL"
	for want, config := range map[string]weir.Config{
		"source a: a function is nil":   {Extensions: weir.Extensions{Sources: map[string]weir.Source{"a": nil}}},
		"SQL has a function":            {Extensions: weir.Extensions{Aggregates: map[string]weir.Aggregate{"lower": whole}}},
		`"Product" is not a name`:       {Extensions: weir.Extensions{Aggregates: map[string]weir.Aggregate{"Product": whole}}},
		`cannot return "DECIMAL"`:       {Extensions: weir.Extensions{Aggregates: map[string]weir.Aggregate{"p": untyped}}},
		"program a: the command is":     {Extensions: weir.Extensions{Programs: map[string][]string{"a": nil}}},
		"no selector could match":       {Labels: map[string]string{"role": "a,b=c"}},
		"Advertise needs Config.Listen": {Advertise: "127.0.0.1:1"},
	} {
		config.Dir = t.TempDir()
		if _, err := weir.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLeavingTheLoopStopsAnEndlessScript(t *testing.T) {
	const script = "CREATE SOURCE g WITH (connector = 'generator', rate = 1000); SELECT counter FROM g"
	for row, err := range weir.Run(t.Context(), script, weir.Extensions{}) {
		if string(row) != `{"counter":0}` {
			t.Errorf("got %s, %v", row, err)
		}
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range weir.Run(ctx, script, weir.Extensions{}) {
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("it ended with %v", last)
	}
}
