package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/node"
)

const (
	keepRecoveryKey = "Keep this recovery key away from every node. It is shown only once, and whoever has it can take over the overlay."
	// maxKeyFile is far more than a key takes.
	maxKeyFile = 4 << 10
)

type authorityCommand struct {
	RecoveryKey recoveryKeyCommand      `cmd:"" help:"Make the overlay's recovery key, once."`
	Replace     replaceAuthorityCommand `cmd:"" help:"Make this node the only admin, and end the power of all others."`
}

func (authorityCommand) Help() string {
	return `Examples:
  weir authority recovery-key > /media/usb/weir.key`
}

type recoveryKeyCommand struct{ clientFlags }

func (recoveryKeyCommand) Help() string {
	return `No node keeps it. An overlay that was founded on a terminal has been given its key already.

Examples:
  weir authority recovery-key > /media/usb/weir.key`
}

func (recoveryKeyCommand) Run(ctx context.Context, client api.Client, out console) error {
	key, err := client.NewRecoveryKey(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out.stderr, keepRecoveryKey)
	if _, err := fmt.Fprintln(out.stdout, key); err != nil {
		return fmt.Errorf("%w; there will be no other, so copy it from here: %s", err, key)
	}
	return nil
}

// giveRecoveryKey shows a founder's key only on a terminal. A service's output goes to a log, where a thief would find it.
func giveRecoveryKey(n *node.Node, out console, log *slog.Logger) {
	if isTerminal(out.stdout) {
		if key, err := n.NewRecoveryKey(); err == nil {
			fmt.Fprintf(out.stdout, "%s\n%s\n", keepRecoveryKey, key)
			return
		}
	}
	log.Info("the new overlay has no recovery key yet: run weir authority recovery-key, and keep it away from every node")
}

type replaceAuthorityCommand struct {
	RecoveryKey string   `required:"" placeholder:"FILE" help:"The file that holds the recovery key."`
	Readmit     []string `placeholder:"NODE" help:"A node that the thief has revoked, and that is to be a member again."`
	clientFlags
}

func (replaceAuthorityCommand) Help() string {
	return `Run it on any node that you trust. Every other node becomes an edge node, and join tokens, backups and
pins on edge nodes stop working. Queries go on.

Examples:
  weir authority replace --recovery-key /media/usb/weir.key`
}

func (c replaceAuthorityCommand) Run(ctx context.Context, client api.Client, out console) error {
	file, err := os.Open(c.RecoveryKey)
	if err != nil {
		return inputError{fmt.Errorf("--recovery-key names a file: %w", errors.Unwrap(err))} // the name may be the key itself
	}
	defer file.Close()
	key, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
	if err != nil {
		return inputError{fmt.Errorf("--recovery-key: %w", err)}
	}
	if err := client.ReplaceAuthority(ctx, string(key), c.Readmit...); err != nil {
		return err
	}
	_, err = fmt.Fprint(out.stderr, `This node is now the only admin, and every other is an edge node. Next:
  weir revoke NODE                    for the stolen node, and any in weir status that you do not know
  weir apply --replace --prune DIR    with all your scripts, to undo what the thief has applied
  weir trust NODE host                for each of your hosts
  weir backup FILE                    since earlier backups hold the old authority
`)
	return err
}
