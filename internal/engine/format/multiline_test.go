package format

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestContainerLogs(t *testing.T) {
	cri := func(lines ...string) (text string) {
		for i, line := range lines {
			text += fmt.Sprintf("2026-01-01T00:00:0%dZ %s\n", i, line)
		}
		return text
	}
	docker := func(stream, log string) string {
		return `{"log":"` + log + `","stream":"` + stream + `","time":"2026-01-01T00:00:00Z"}` + "\n"
	}
	const columns = "stream TEXT, message TEXT"
	checkReadings(t, []reading{
		{"parts", "cri", "", cri("stdout P a ", "stdout P b", "stdout F c", "stdout F"), "2026-01-01T00:00:00Z|stdout|a bc\n2026-01-01T00:00:03Z|stdout|"},
		{"interleaved", "cri", columns, cri("stdout P a", "stderr P b", "oops", "stdout F c", "stdout F d", "stderr F e"), "stdout|ac\nstderr|be\nstdout|d\n!3 …"},
		{"split in a character", "cri", columns, cri("stdout P caf\xc3", "stdout F \xa9 \xff"), `stdout|café \xFF`},
		{"never finished", "cri", columns, cri("stdout P a"), "stdout|a"},
		{"a trace", "cri & multiline=java", columns, cri("stderr F failed", "stderr P \tat a", "stderr F .b", "stdout F  other"), "stderr|failed\n\tat a.b\nstdout| other"},
		{"docker", "docker", columns, docker("stdout", `a\\n`) + docker("stderr", `\"b\"\r\n`) + "\n{\"log\":\n" + docker("stdout", `c\n`), "stdout|a\\nc\nstderr|\"b\"\n!4 …"},
		{"attrs", "docker", "attrs JSON", `{"log":"a\n","stream":"stdout","attrs":{"tag":"x"},"time":"2026-01-01T00:00:00Z"}`, `{"tag":"x"}`},
	})
	for input, want := range map[string]string{
		cri("stdout F a=1"): "cri", docker("stdout", `a\n`): "docker", `{"log":"a","stream":"stdout","time":"x","pod":"y"}`: "json",
	} {
		if got, err := formatOf(t, "").DetectName("a.log", []byte(input)); got != want {
			t.Errorf("%s: %s, %v", input, got, err)
		}
	}
}

func TestMultiline(t *testing.T) {
	java := []string{"ERROR no reply\njava.io.IOException: closed\n\tat a.B.c(B.java:1)\nCaused by: a.Oops\n\t... 3 more", "INFO next"}
	python := []string{
		"ERROR no reply\nTraceback (most recent call last):\n  File \"a.py\", line 1\n    f()\nGone: x\n\n" +
			"During handling of the above exception, another exception occurred:\n\nTraceback (most recent call last):\n  File \"a.py\"\nStop", "INFO next",
	}
	golang := []string{"started", "panic: no\n\ngoroutine 1 [running]:\nmain.(*T).f({0x1, 0x2})\n\t/a.go:3 +0x1d\ncreated by main.main\nexit status 2", "next (really)"}
	for options, events := range map[string][]string{
		"java": java, "python": python, "go": golang, "true": slices.Concat(java, python, golang), `^\d+ `: {"stray\nlines", "1 a\nb\n\nc", "2 d"},
	} {
		for _, end := range []string{"\n", "\r\n"} {
			f, input := formatOf(t, "lines & multiline="+options), strings.ReplaceAll(strings.Join(events, "\n")+"\n", "\n", end)
			for _, step := range []int{1, 40, len(input)} {
				out, err := decodeFile(t, f, f.Columns(), nil, []byte(input), step)
				if err != nil || out.Rows.Len != len(events) || render(out) != strings.Join(events, "\n") {
					t.Errorf("%s in steps of %d: %d rows, %q, %v", options, step, out.Rows.Len, render(out), err)
				}
			}
		}
	}
	checkReadings(t, []reading{{"syslog", "syslog & multiline=true", "msg TEXT", "Jan  1 00:00:00 h a: x\n y\nJan  1 00:00:01 h a: z\n", "x\n y\nz"}})
}

func TestAnEndlessEventIsCutAndKept(t *testing.T) {
	f := formatOf(t, "lines & multiline=^start")
	for line, count := range map[string]int{"a\n": maxRecordLines + 1, strings.Repeat("a", 1<<20) + "\n": 5} {
		input := strings.Repeat(line, count)
		out, err := decodeFile(t, f, f.Columns(), nil, []byte(input), len(input)/3)
		if err != nil || out.Rows.Len != 2 || render(out)+"\n" != input || f.Cut(&Layout{}, []byte(input), false) == 0 {
			t.Errorf("%d lines gave %d rows, %v", count, out.Rows.Len, err)
		}
	}
}
