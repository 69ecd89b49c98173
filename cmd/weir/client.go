package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/status"
)

// tokenVariable holds the API token. It is not a flag, because other users can read a process's flags.
const tokenVariable = "WEIR_TOKEN"

// systemData is the data folder of the packaged service.
const systemData = "/var/lib/weir"

// clientFlags say how a command reaches a node.
type clientFlags struct {
	Data   string `env:"WEIR_DATA" placeholder:"DIR" help:"The data folder of a node on this machine."`
	Server string `env:"WEIR_SERVER" placeholder:"URL" help:"A node's HTTP address. Its API token goes in WEIR_TOKEN."`
}

func (f clientFlags) given() bool { return f.Data != "" || f.Server != "" }

// ProvideClient gives a client to each command whose Run asks for one.
func (f clientFlags) ProvideClient() (api.Client, error) {
	if f.Server != "" {
		access := api.Access{URL: f.Server, Token: strings.TrimSpace(os.Getenv(tokenVariable))}
		if access.Token == "" {
			return api.Client{}, inputError{errors.New("--server needs the node's API token in WEIR_TOKEN: it is in api.json in the node's data folder")}
		}
		if !strings.Contains(access.URL, "://") {
			access.URL = "http://" + access.URL
		}
		return api.Client{Access: access}, nil
	}
	dir := f.Data
	if dir == "" {
		// The user's own node comes before the service's.
		dir = defaultData()
		if _, err := os.Stat(dir); err != nil {
			if _, err := os.Stat(systemData); err == nil {
				dir = systemData
			}
		}
	}
	access, err := api.ReadAccess(dir)
	if err != nil {
		return api.Client{}, inputError{err}
	}
	return api.Client{Access: access}, nil
}

func defaultData() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".weir")
}

func (f clientFlags) status(ctx context.Context) (status.Document, error) {
	client, err := f.ProvideClient()
	if err != nil {
		return status.Document{}, err
	}
	return client.Status(ctx)
}
