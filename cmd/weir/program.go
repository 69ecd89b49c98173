package main

import (
	"fmt"

	"github.com/weirstream/weir/internal/connector/program"
	"github.com/weirstream/weir/internal/engine/extension"
)

// programFlag declares the outside programs that queries may call.
type programFlag struct {
	Program []string `env:"WEIR_PROGRAM" sep:"none" placeholder:"NAME=COMMAND" help:"A program that PROGRAM(t, 'NAME') may pipe rows through. It runs without a shell."`
}

func (f programFlag) extensions() (extension.Set, error) {
	programs, err := program.Declare(f.Program)
	if err != nil {
		return extension.Set{}, fmt.Errorf("--program: %w", err)
	}
	return extension.Set{Programs: programs}, nil
}
