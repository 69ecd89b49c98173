package weir_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/weirstream/weir"
)

// readings is a source of six rows, twenty seconds apart. Its position is the number of the next row.
func readings(_ context.Context, in weir.Input) error {
	start, _ := strconv.Atoi(string(in.Position))
	for i, celsius := range []int{4, 4, 9, 9, 3, 3}[start:] {
		at := time.Date(2026, 3, 2, 9, 0, 20*(start+i), 0, time.UTC).Format(time.RFC3339)
		row := fmt.Appendf(nil, `{"time": %q, "unit": "dairy", "celsius": %d}`, at, celsius)
		if err := in.Emit(row, []byte(strconv.Itoa(start+i+1))); err != nil {
			return err
		}
	}
	return nil
}

const declareReadings = `
	CREATE SOURCE temps (time TIMESTAMP, unit TEXT, celsius BIGINT, WATERMARK FOR time AS time)
	WITH (connector = 'go', name = 'readings', nodes = '*');`

func printRows(script string, extensions weir.Extensions) {
	extensions.Sources = map[string]weir.Source{"readings": readings}
	for row, err := range weir.Run(context.Background(), declareReadings+script, extensions) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(row))
	}
}

func ExampleRun() {
	script := declareReadings + `
		SELECT window_start, max(celsius) AS warmest
		FROM TUMBLE(temps, time, INTERVAL '1 minute') GROUP BY window_start`
	extensions := weir.Extensions{Sources: map[string]weir.Source{"readings": readings}}
	for row, err := range weir.Run(context.Background(), script, extensions) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(row))
	}
	// Output:
	// {"window_start":"2026-03-02T09:00:00Z","warmest":9}
	// {"window_start":"2026-03-02T09:01:00Z","warmest":9}
}

// The state is a set of whole numbers from 0 to 63, as the bits of one word.
func ExampleAggregate() {
	decode := func(state []byte) uint64 { bits, _ := binary.Uvarint(state); return bits }
	seen := weir.Aggregate{
		Returns: "TEXT",
		Add: func(state []byte, args []json.RawMessage) ([]byte, error) {
			var n uint8
			err := json.Unmarshal(args[0], &n)
			return binary.AppendUvarint(state[:0], decode(state)|1<<n), err
		},
		Merge: func(state, other []byte) ([]byte, error) {
			return binary.AppendUvarint(state[:0], decode(state)|decode(other)), nil
		},
		Final: func(state []byte) (json.RawMessage, error) { return json.Marshal(fmt.Sprintf("%010b", decode(state))) },
	}
	printRows(`SELECT unit, seen(celsius) AS bits FROM temps GROUP BY unit`, weir.Extensions{Aggregates: map[string]weir.Aggregate{"seen": seen}})
	// Output:
	// {"unit":"dairy","bits":"1000011000"}
}

// The state is a unit's last temperature, and a row is emitted when that changes.
func ExampleOperator() {
	changes := weir.Operator{Process: func(last []byte, row json.RawMessage, emit func(json.RawMessage)) ([]byte, error) {
		var reading struct{ Celsius json.RawMessage }
		if err := json.Unmarshal(row, &reading); err != nil {
			return nil, err
		}
		if len(last) > 0 && string(last) != string(reading.Celsius) {
			emit(fmt.Appendf(nil, `{"was": %s}`, last))
		}
		return reading.Celsius, nil
	}}
	printRows(`SELECT time, was, celsius FROM OPERATOR(temps, 'changes', time, unit) (was BIGINT)`,
		weir.Extensions{Operators: map[string]weir.Operator{"changes": changes}})
	// Output:
	// {"time":"2026-03-02T09:00:40Z","was":4,"celsius":9}
	// {"time":"2026-03-02T09:01:20Z","was":9,"celsius":3}
}

// A head office founds an overlay, and a shop joins it. Each registers only what it runs.
func ExampleStart() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "weir-example-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	alarms := make(chan json.RawMessage, 10)
	page := func(_ context.Context, d weir.Delivery) error {
		for _, row := range d.Rows {
			alarms <- row
		}
		return nil
	}
	hq, err := weir.Start(ctx, weir.Config{
		Dir: dir + "/hq", Name: "hq", Listen: "127.0.0.1:0",
		Extensions: weir.Extensions{Sinks: map[string]weir.Sink{"page": page}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer hq.Close()

	token, err := hq.Token(ctx, time.Hour)
	if err != nil {
		log.Fatal(err)
	}
	shop, err := weir.Start(ctx, weir.Config{
		Dir: dir + "/shop", Name: "york", Labels: map[string]string{"role": "shop"}, Join: token,
		Extensions: weir.Extensions{Sources: map[string]weir.Source{"readings": readings}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer shop.Close()

	err = hq.Apply(ctx, `
		CREATE SOURCE temps (time TIMESTAMP, celsius BIGINT) WITH (connector = 'go', name = 'readings', nodes = 'role=shop');
		CREATE SINK pager WITH (connector = 'go', name = 'page', node = 'hq');
		CREATE QUERY warm INTO pager AS SELECT _node AS shop, time FROM temps WHERE celsius > 8`)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(<-alarms))
	fmt.Println(string(<-alarms))
	// Output:
	// {"shop":"york","time":"2026-03-02T09:00:40Z"}
	// {"shop":"york","time":"2026-03-02T09:01:00Z"}
}
