//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	jobsDir    = "bench/peers/jobs"
	nexmarkDir = "examples/nexmark"
)

// job is one question, asked of every system. Its SQL is in jobsDir.
type job struct {
	name, title string
	// inputs are the files that it reads, whose lines count as its rows.
	inputs []string
	// bounded is set if its state does not grow with its input, and its memory is to be watched.
	bounded bool
}

func allJobs() []job {
	bids := []string{"bid.jsonl"}
	return []job{
		{"json", "JSON: errors a minute by host", []string{"log.jsonl"}, true},
		{"csv", "CSV: the same", []string{"log.csv"}, false},
		{"access", "Access log: statuses a minute", []string{"access.log"}, false},
		{"paths", "Access log: hits by path", []string{"access.log"}, false},
		{"groups", "A group for every second row", []string{"users.jsonl"}, false},
		{"q0", "Nexmark q0: pass through", bids, true},
		{"q1", "Nexmark q1: convert", bids, false},
		{"q2", "Nexmark q2: filter", bids, false},
		{"q5", "Nexmark q5: hot items", bids, true},
		{"q7", "Nexmark q7: highest bid", bids, false},
		{"q8", "Nexmark q8: window join", []string{"person.jsonl", "auction.jsonl"}, true},
		{"q11", "Nexmark q11: sessions", bids, true},
		{"q13", "Nexmark q13: lookup", bids, false},
	}
}

func jobNames() (names []string) {
	for _, j := range allJobs() {
		names = append(names, j.name)
	}
	return names
}

// script returns the job's SQL for a system: what follows the line "-- system" in its file, up to the next such line.
// Weir runs the Nexmark examples as they are.
func (j job) script(system string) (string, error) {
	if system == "weir" && strings.HasPrefix(j.name, "q") {
		text, err := os.ReadFile(filepath.Join(nexmarkDir, j.name+".sql"))
		return string(text), err
	}
	text, err := os.ReadFile(filepath.Join(jobsDir, j.name+".sql"))
	if err != nil {
		return "", err
	}
	_, rest, found := strings.Cut(string(text), "-- "+system+"\n")
	if !found {
		return "", fmt.Errorf("%s.sql has no part for %s", j.name, system)
	}
	return regexp.MustCompile(`(?m)^-- (weir|duckdb|flink)$`).Split(rest, 2)[0], nil
}

// statements splits a script at the semicolons that end a line, and sets the last one, its query, apart.
func statements(script string) (setup []string, query string) {
	all := strings.Split(strings.TrimSuffix(strings.TrimSpace(script), ";"), ";\n")
	return all[:len(all)-1], all[len(all)-1]
}
