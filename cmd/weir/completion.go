package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

// Each script passes the words so far to weir complete, and offers files when that has nothing to suggest.
const (
	bashCompletion = `_weir() {
  local IFS=$'\n'
  COMPREPLY=($("${1/#\~/$HOME}" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f1))
}
complete -o default -F _weir weir
`
	zshCompletion = `#compdef weir
_weir() {
  local -a found
  found=(${(f)"$($words[1] complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compset -P '--*='
  if (( $#found )); then
    found=("${(@)found/$'\t'/:}")
    _describe weir found
  else
    _files
  fi
}
if [[ $funcstack[1] == _weir ]]; then _weir "$@"; else compdef _weir weir; fi
`
	fishCompletion = `function __weir_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    set -l found (weir complete -- $words[2..] "$current" 2>/dev/null)
    set -q found[1]; and printf '%s\n' "$flag"$found
end
complete -c weir -f -n '__weir_complete >/dev/null' -a '(__weir_complete)'
`
)

// namePatience is how long a key press may wait for a node to list its names.
const namePatience = time.Second

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (completionCommand) Help() string {
	return `It completes commands, flags and their choices, and the names of a running overlay's queries, tasks and nodes.

Examples:
  weir completion bash > ~/.local/share/bash-completion/completions/weir
  weir completion zsh > "${fpath[1]}/_weir"
  weir completion fish > ~/.config/fish/completions/weir.fish`
}

func (c completionCommand) Run(out console) error {
	_, err := io.WriteString(out.stdout, map[string]string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[c.Shell])
	return err
}

// completeCommand prints what the last word could become, one a line, with any description after a tab.
type completeCommand struct {
	Words []string `arg:"" optional:"" sep:"none"`
}

func (c completeCommand) Run(ctx context.Context, parsed *kong.Context, out console) error {
	line := readLine(parsed.Model.Node, c.Words)
	for _, candidate := range line.candidates(ctx) {
		if strings.HasPrefix(candidate, line.current) {
			fmt.Fprintln(out.stdout, candidate)
		}
	}
	return nil
}

// partialLine is a command line that is still being typed.
type partialLine struct {
	command   *kong.Node
	arguments []string
	values    map[string]string
	// current is the unfinished word, and flag the one whose value it is, if any.
	current string
	flag    *kong.Flag
}

func readLine(root *kong.Node, words []string) partialLine {
	line := partialLine{command: root, values: map[string]string{}}
	// bash makes three words of --flag=value, and the others one. Here it becomes two.
	var split []string
	for i, word := range words {
		switch name, value, joined := strings.Cut(word, "="); {
		case word == "=" && i < len(words)-1:
		case word == "=":
			split = append(split, "")
		case joined && strings.HasPrefix(name, "--"):
			split = append(split, name, value)
		default:
			split = append(split, word)
		}
	}
	for i, word := range split {
		child := slices.IndexFunc(line.command.Children, func(n *kong.Node) bool { return n.Name == word })
		switch {
		case i == len(split)-1:
			line.current = word
		case line.flag != nil:
			line.values[line.flag.Name], line.flag = word, nil
		case strings.HasPrefix(word, "-"):
			for _, flag := range line.command.Flags {
				if (word == "--"+flag.Name || word == "-"+string(flag.Short)) && !flag.IsBool() {
					line.flag = flag
				}
			}
		case child >= 0:
			line.command = line.command.Children[child]
		default:
			line.arguments = append(line.arguments, word)
		}
	}
	return line
}

func (l partialLine) candidates(ctx context.Context) (found []string) {
	switch positional := l.command.Positional; {
	case l.flag != nil:
		return choices(l.flag.Value)
	case strings.HasPrefix(l.current, "-"):
		for _, flag := range slices.Concat(l.command.AllFlags(true)...) {
			found = append(found, "--"+flag.Name+"\t"+flag.Help)
		}
	case len(l.arguments) < len(positional):
		return append(choices(positional[len(l.arguments)]), l.names(ctx, positional[len(l.arguments)].Name)...)
	default:
		for _, child := range l.command.Children {
			if !child.Hidden {
				found = append(found, child.Name+"\t"+child.Help)
			}
		}
	}
	return found
}

func choices(value *kong.Value) []string {
	return strings.FieldsFunc(value.Enum, func(r rune) bool { return r == ',' })
}

// names asks the node for what an argument of some kind may name. Any failure just leaves nothing to suggest.
func (l partialLine) names(ctx context.Context, kind string) (names []string) {
	if !slices.Contains([]string{"node", "query", "task"}, kind) {
		return nil
	}
	flags := clientFlags{Data: cmp.Or(l.values["data"], os.Getenv("WEIR_DATA")), Server: cmp.Or(l.values["server"], os.Getenv("WEIR_SERVER"))}
	ctx, cancel := context.WithTimeout(ctx, namePatience)
	defer cancel()
	document, _ := flags.status(ctx)
	for _, n := range document.Nodes {
		if kind == "node" {
			names = append(names, n.Name)
		}
	}
	for _, q := range document.Queries {
		if kind == "query" {
			names = append(names, q.Name)
		}
		for _, t := range q.Tasks {
			if kind == "task" && t.Free && slices.Contains(l.arguments, q.Name) {
				names = append(names, t.ID)
			}
		}
	}
	return names
}
