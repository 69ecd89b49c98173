// Command generate writes the example's logs: ten minutes of made-up traffic at each site. Run it from the example's folder.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/internal/testbed/weblog"
)

func main() {
	for number, name := range []string{"tokyo", "osaka", "seoul", "singapore", "oregon", "virginia", "london"} {
		if err := write(filepath.Join("logs", name+".log.gz"), traffic(number)); err != nil {
			log.Fatal(err)
		}
	}
}

func traffic(number int) []byte {
	site, start := weblog.NewSite(number), time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	var lines []byte
	for at := start; at.Before(start.Add(10 * time.Minute)); at = at.Add(time.Duration(110+25*number) * time.Millisecond) {
		// The first site has an outage in the sixth and seventh minutes.
		if site.ErrorRate = 0.005; number == 0 && (at.Minute() == 5 || at.Minute() == 6) {
			site.ErrorRate = 0.4
		}
		lines = site.Append(lines, at)
	}
	return lines
}

func write(path string, lines []byte) error {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = w.Write(lines)
	if err := errors.Join(err, w.Close(), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(path, packed.Bytes(), 0o644)
}
