package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/atomicfile"
)

type backupCommand struct {
	File string `arg:"" help:"The file to write, or - for standard output."`
	clientFlags
}

func (backupCommand) Help() string {
	return `It asks a running admin node. Whoever has the file can become an admin, with weir node --restore, so keep it secret.

Examples:
  weir backup /media/usb/weir.backup
  weir backup - | age -r "$RECIPIENT" > weir.backup.age`
}

func (c backupCommand) Run(ctx context.Context, client api.Client, out console) error {
	if c.File == "-" {
		if isTerminal(out.stdout) {
			return inputError{errors.New("a backup is not for a terminal: name a file, or use a pipe")}
		}
		data, err := client.Backup(ctx)
		if err == nil {
			_, err = out.stdout.Write(data)
		}
		return err
	}
	if info, err := os.Stat(c.File); err == nil && !info.Mode().IsRegular() {
		return inputError{fmt.Errorf("%s is a folder or a device: name a file, or - for standard output", c.File)}
	}
	// Others may write in the same folder, so the draft has a name that they cannot take first.
	draft, err := os.CreateTemp(filepath.Dir(c.File), ".weir-backup-")
	if err != nil {
		return inputError{fmt.Errorf("cannot write %s: %w", c.File, errors.Unwrap(err))}
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	data, err := client.Backup(ctx)
	if err != nil {
		return err
	}
	if _, err = draft.Write(data); err == nil {
		err = atomicfile.Rename(draft, c.File, true)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", c.File, err)
	}
	_, err = fmt.Fprintf(out.stderr, "Wrote %s. It holds the authority's private key: keep it secret, and off this machine.\n", c.File)
	return err
}
