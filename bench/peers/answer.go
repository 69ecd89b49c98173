//go:build linux

package main

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// answer sums up a result, whatever the order of its rows and the spelling of its times and numbers.
type answer struct {
	rows int
	hash uint64
}

// readAnswer reads CSV files that have no header.
func readAnswer(paths ...string) (a answer, err error) {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return a, err
		}
		if err := errors.Join(a.add(file), file.Close()); err != nil {
			return a, err
		}
	}
	return a, nil
}

func (a *answer) add(rows io.Reader) error {
	reader := csv.NewReader(bufio.NewReaderSize(rows, 1<<16))
	reader.ReuseRecord = true
	for row := []byte(nil); ; row = row[:0] {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, field := range fields {
			row = append(appendCanonical(row, field), 0)
		}
		a.rows, a.hash = a.rows+1, a.hash+xxhash.Sum64(row)
	}
}

func appendCanonical(dst []byte, field string) []byte {
	if len(field) >= len(time.DateTime) && field[4] == '-' {
		if t, err := time.Parse(time.RFC3339, field[:10]+"T"+strings.TrimSuffix(field[11:], "Z")+"Z"); err == nil {
			return strconv.AppendInt(append(dst, '@'), t.UnixNano(), 10)
		}
	}
	if strings.Contains(field, ".") {
		// Thirteen digits hide the difference between a double and a decimal.
		if number, err := strconv.ParseFloat(field, 64); err == nil {
			return strconv.AppendFloat(dst, number, 'g', 13, 64)
		}
	}
	return append(dst, field...)
}
