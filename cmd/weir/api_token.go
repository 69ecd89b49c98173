package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/api"
)

type apiTokenCommand struct {
	Create createTokenCommand `cmd:"" help:"Print a new API token for this node."`
	List   listTokensCommand  `cmd:"" help:"List this node's limited API tokens."`
	Revoke revokeTokenCommand `cmd:"" help:"End an API token, and the requests that use it."`
}

func (apiTokenCommand) Help() string {
	return `A limited token works on the node that made it. It cannot make tokens or backups, or drain, trust or revoke a node.

Examples:
  weir api-token create --scope read`
}

type createTokenCommand struct {
	Scope api.Scope `required:"" enum:"read,apply" placeholder:"read|apply" help:"read sees status, metrics, definitions and results. apply also runs and changes queries."`
	clientFlags
}

func (createTokenCommand) Help() string {
	return `The token is shown only once. Its id is the part before the dot.

Examples:
  weir api-token create --scope read > prometheus-token`
}

func (c createTokenCommand) Run(ctx context.Context, client api.Client, out console) error {
	made, err := client.CreateToken(ctx, c.Scope)
	if err != nil {
		return err
	}
	fmt.Fprintf(out.stderr, "to end this token, run weir api-token revoke %s\n", made.ID)
	_, err = fmt.Fprintln(out.stdout, made.Token)
	return err
}

type listTokensCommand struct{ clientFlags }

func (listTokensCommand) Help() string {
	return `Examples:
  weir api-token list`
}

func (listTokensCommand) Run(ctx context.Context, client api.Client, out console) error {
	tokens, err := client.ListTokens(ctx)
	if err != nil {
		return err
	}
	t := table{{"ID", "SCOPE", "CREATED"}}
	for _, token := range tokens {
		t = append(t, []string{token.ID, string(token.Scope), token.Created.Format(time.RFC3339)})
	}
	t.print(out.stdout)
	return nil
}

type revokeTokenCommand struct {
	ID string `arg:"" help:"The token, or its id: the part before the dot."`
	clientFlags
}

func (revokeTokenCommand) Help() string {
	return `Examples:
  weir api-token revoke k3xq7mwd2a5f`
}

func (c revokeTokenCommand) Run(ctx context.Context, client api.Client, out console) error {
	c.ID, _, _ = strings.Cut(strings.TrimSpace(c.ID), ".") // whoever has found a leaked token has all of it
	if err := client.RevokeToken(ctx, c.ID); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out.stderr, c.ID, "is revoked")
	return err
}
