// Generate writes the events of the Nexmark benchmark's auction site as JSON lines, and a lookup table as CSV.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

func main() {
	var config config
	flag.IntVar(&config.events, "events", 1_000_000, "how many events to write: people, auctions and bids as 1 to 3 to 46")
	flag.IntVar(&config.rate, "rate", 10_000, "events in a second of event time")
	flag.Uint64Var(&config.seed, "seed", 1, "the same seed gives the same files")
	folder := flag.String("out", "examples/nexmark/data", "the folder to write to")
	flag.Parse()
	if config.events < 0 || config.rate <= 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := writeFiles(*folder, config); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func writeFiles(folder string, config config) (err error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	var out []io.Writer
	for _, name := range []string{"person.jsonl", "auction.jsonl", "bid.jsonl", "side.csv"} {
		file, createErr := os.Create(filepath.Join(folder, name))
		if createErr != nil {
			return createErr
		}
		buffer := bufio.NewWriter(file)
		defer func() { err = errors.Join(err, buffer.Flush(), file.Close()) }()
		out = append(out, buffer)
	}
	newSite(config).write(out[0], out[1], out[2])
	writeSideTable(out[3])
	return nil
}
