package program

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/weirstream/weir/internal/engine/extension"
)

// Declare reads declarations of the form NAME=COMMAND, one a line, and finds each executable. A command is split into
// words at spaces outside quotes. Nothing in it is expanded.
func Declare(declarations []string) (map[string][]string, error) {
	commands := map[string][]string{}
	for _, rest := range declarations {
		for rest = strings.TrimSpace(rest); rest != ""; rest = strings.TrimSpace(rest) {
			name, text, found := strings.Cut(rest, "=")
			if !found {
				return nil, fmt.Errorf("write NAME=COMMAND, not %q", rest)
			}
			if name = strings.TrimSpace(name); commands[name] != nil {
				return nil, fmt.Errorf("%s is declared twice", name)
			}
			if err := extension.CheckName(name); err != nil {
				return nil, err
			}
			words, after, err := split(text)
			if err == nil {
				commands[name], err = Resolve(words)
			}
			if rest = after; err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return commands, nil
}

// Resolve returns a command with the absolute path of its executable, which is looked up in this process's PATH.
func Resolve(command []string) ([]string, error) {
	if len(command) == 0 {
		return nil, errors.New("the command is empty")
	}
	path, err := exec.LookPath(command[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, err
	}
	return append([]string{path}, command[1:]...), nil
}

// split returns the words up to the first line break outside quotes, and the text after it.
func split(text string) (words []string, rest string, err error) {
	for {
		text = strings.TrimLeftFunc(text, func(r rune) bool { return r != '\n' && unicode.IsSpace(r) })
		if text == "" || text[0] == '\n' {
			return words, text, nil
		}
		word, after, err := nextWord(text)
		if err != nil {
			return nil, "", err
		}
		if written := text[:len(text)-len(after)]; slices.Contains([]string{"|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"}, written) {
			return nil, "", fmt.Errorf("%s needs a shell, and programs run without one: quote it if it is an argument, or put the commands in a script", written)
		}
		words, text = append(words, word), after
	}
}

// nextWord follows a POSIX shell's quoting.
func nextWord(text string) (word, rest string, err error) {
	var out []byte
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && (quote == 0 || quote == '"' && strings.IndexByte("\"\\$`", text[i+1]) >= 0):
			i++
			out = append(out, text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			return string(out), text[i:], nil
		default:
			out = append(out, c)
		}
	}
	if quote != 0 {
		return "", "", fmt.Errorf("a %c is not closed", quote)
	}
	return string(out), "", nil
}
