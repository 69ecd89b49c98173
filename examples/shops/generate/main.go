// Command generate writes the example's sensor data: half an hour in each shop, made up. Run it from the example's folder.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

const (
	seconds           = 1800
	fridges, freezers = 4, 2
)

// An incident warms a unit by six degrees for some minutes.
type incident struct {
	shop, unit string
	from, to   int
	doorOpen   bool
}

func incidents() []incident {
	return []incident{
		{"york", "fridge-2", 10, 13, false},
		{"hull", "freezer-1", 22, 24, false},
		{"leeds", "fridge-3", 5, 9, true},
	}
}

func condition(shop, unit string, second int) (warming float64, doorOpen bool) {
	for _, i := range incidents() {
		if i.shop == shop && i.unit == unit && i.from <= second/60 && second/60 < i.to {
			return 6, i.doorOpen
		}
	}
	return 0, false
}

func main() {
	for number, shop := range []string{"leeds", "york", "hull"} {
		for kind, text := range sensors(shop, rand.New(rand.NewPCG(uint64(number), 1))) {
			if err := write(filepath.Join("sensors", shop+"-"+kind+".csv.gz"), text); err != nil {
				log.Fatal(err)
			}
		}
	}
}

func sensors(shop string, random *rand.Rand) map[string][]byte {
	cold, frozen, doors := []byte("time,unit,celsius\n"), []byte("time,frame\n"), []byte("time,unit,open\n")
	for second := range seconds {
		stamp := time.Date(2026, 3, 2, 9, 0, second, 0, time.UTC).Format(time.RFC3339)
		for n := range fridges + freezers {
			unit := fmt.Sprint("fridge-", n+1)
			if n >= fridges {
				unit = fmt.Sprint("freezer-", n-fridges+1)
			}
			warming, open := condition(shop, unit, second)
			drift, faulty := warming+random.NormFloat64()/2, random.IntN(100) == 0
			switch {
			case n < fridges && faulty:
				cold = fmt.Appendf(cold, "%s,%s,85\n", stamp, unit)
			case n < fridges:
				cold = fmt.Appendf(cold, "%s,%s,%.2f\n", stamp, unit, 3.5+drift)
			case second%5 != 0:
			case faulty:
				frozen = fmt.Appendf(frozen, "%s,%s;ERR\n", stamp, unit)
			default:
				frozen = fmt.Appendf(frozen, "%s,%s;%.0f\n", stamp, unit, ((-20+drift)*1.8+32)*10)
			}
			if second%10 == 0 {
				doors = fmt.Appendf(doors, "%s,%s,%t\n", stamp, unit, open)
			}
		}
	}
	return map[string][]byte{"fridges": cold, "freezers": frozen, "doors": doors}
}

func write(path string, text []byte) error {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(text)
	if err := errors.Join(err, w.Close(), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(path, packed.Bytes(), 0o644)
}
