package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v4"

	"github.com/weirstream/weir/internal/engine/spec"
)

// configFile is a flag that names a YAML file of other flags' values.
type configFile string

// BeforeResolve reads the file, and lets it answer for flags that were given no other way.
func (configFile) BeforeResolve(ctx *kong.Context, trace *kong.Path) error {
	path, _ := ctx.FlagValue(trace.Flag).(configFile)
	if path == "" {
		return nil
	}
	var names []string
	for _, flag := range ctx.Selected().Flags {
		names = append(names, flag.Name)
	}
	values, err := readConfig(string(path), slices.DeleteFunc(names, func(name string) bool { return name == trace.Flag.Name }))
	if err != nil {
		return err
	}
	ctx.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		value, ok := values[flag.Name]
		if !ok || slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" }) {
			return nil, nil
		}
		if flag.Name == "program" { // commands have commas of their own
			return strings.Join(value, "\n"), nil
		}
		return kong.JoinEscaped(value, ','), nil
	}))
	return nil
}

func readConfig(path string, names []string) (map[string][]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	values := map[string][]string{}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
		return values, nil
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s:%d:%d: write one setting a line, as in name: fra", path, root.Line, root.Column)
	}
	for pair := range slices.Chunk(root.Content, 2) {
		name := strings.ReplaceAll(strings.ToLower(pair[0].Value), "_", "-")
		if singular := strings.TrimSuffix(name, "s"); slices.Contains(names, singular) {
			name = singular
		}
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("%s:%d:%d: unknown setting %s%s", path, pair[0].Line, pair[0].Column, pair[0].Value, spec.Hint(name, names))
		}
		if _, repeated := values[name]; repeated {
			return nil, fmt.Errorf("%s:%d:%d: %s is set twice: give several values as a list", path, pair[0].Line, pair[0].Column, name)
		}
		if pair[1].Tag != "!!null" {
			values[name] = configValues(pair[1])
		}
	}
	return values, nil
}

// configValues flattens a value, a list, or a mapping such as labels, into what would be typed after the flag.
func configValues(value *yaml.Node) []string {
	var values []string
	switch value.Kind {
	case yaml.SequenceNode:
		for _, item := range value.Content {
			values = append(values, configValues(item)...)
		}
	case yaml.MappingNode:
		for pair := range slices.Chunk(value.Content, 2) {
			values = append(values, pair[0].Value+"="+pair[1].Value)
		}
	default:
		values = append(values, value.Value)
	}
	return values
}
