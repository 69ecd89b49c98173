package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/sql"
)

// maxScriptRead stops a wrong file from being read whole. The parser refuses a script long before this.
const maxScriptRead = 8 << 20

// isInline tells SQL from the name of a file or query.
func isInline(argument string) bool {
	if _, err := os.Stat(argument); err == nil {
		return false
	}
	return strings.ContainsAny(argument, " \t\n") && !strings.HasSuffix(argument, ".sql")
}

// readScript takes SQL, a file's name, or - for standard input. It also returns the folder where relative paths start.
func readScript(argument string, stdin io.Reader) (apply.Script, string, error) {
	if isInline(argument) {
		return apply.Script{Text: argument}, ".", nil
	}
	script, dir := apply.Script{File: "stdin"}, "."
	if argument != "-" {
		file, err := os.Open(argument)
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("there is no script %s: give a file's name, or SQL in quotes", argument)
		}
		if err != nil {
			return script, "", inputError{err}
		}
		defer file.Close()
		script.File, dir, stdin = argument, filepath.Dir(argument), file
	}
	// Windows editors save a byte order mark, and some save UTF-16.
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(stdin, maxScriptRead), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return script, "", inputError{fmt.Errorf("read the script: %w", err)}
	}
	script.Text = string(text)
	return script, dir, nil
}

// printingQueries counts a script's queries that have no sink. A mistake in it is left for its run to report.
func printingQueries(script apply.Script) (n int) {
	parsed, err := sql.Parse(script.File, script.Text)
	if err != nil {
		return 0
	}
	for _, statement := range parsed.Statements {
		_, bare := statement.(*sql.Query)
		if named, ok := statement.(*sql.CreateQuery); bare || ok && named.Into.Text == "" {
			n++
		}
	}
	return n
}

// readFolder returns the scripts in a folder, by name. It passes over hidden files, such as an editor's.
func readFolder(dir string) (scripts []apply.Script, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, inputError{err}
	}
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && strings.EqualFold(filepath.Ext(name), ".sql") && !strings.HasPrefix(name, ".") {
			script, _, err := readScript(filepath.Join(dir, name), nil)
			if err != nil {
				return nil, err
			}
			scripts = append(scripts, script)
		}
	}
	if len(scripts) == 0 {
		return nil, inputError{fmt.Errorf("%s has no .sql file", dir)}
	}
	return scripts, nil
}
