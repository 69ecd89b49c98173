package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/network"
)

type nodeCommand struct {
	Config      configFile `env:"WEIR_CONFIG" placeholder:"FILE" help:"A YAML file whose keys are these flags' names."`
	Data        string     `env:"WEIR_DATA" placeholder:"DIR" help:"The data folder (default ~/.weir)."`
	Name        string     `env:"WEIR_NAME" help:"The node's name, fixed at its first start (default: the host name)."`
	Listen      string     `env:"WEIR_LISTEN" default:":7400" placeholder:"HOST:PORT" help:"The overlay port, TCP and UDP (default ${default})."`
	Advertise   string     `env:"WEIR_ADVERTISE" placeholder:"HOST:PORT" help:"The address at which other nodes reach it."`
	HTTP        string     `name:"http" env:"WEIR_HTTP" default:"127.0.0.1:7401" placeholder:"HOST:PORT" help:"The API, dashboard and metrics (default ${default})."`
	Label       []string   `env:"WEIR_LABEL" placeholder:"K=V" help:"A label, by which sources pick their nodes."`
	Join        string     `env:"WEIR_JOIN" placeholder:"TOKEN" help:"A token from weir token. Without one, an empty data folder founds a new overlay."`
	Restore     string     `env:"WEIR_RESTORE" placeholder:"FILE" help:"A file from weir backup. An empty data folder becomes an admin, in the place of the one that made it unless --name differs."`
	AllowPath   []string   `env:"WEIR_ALLOW_PATH" placeholder:"DIR" help:"A folder in which queries may read and write. Relative paths start at the first."`
	AllowSecret []string   `env:"WEIR_ALLOW_SECRET" placeholder:"NAME[=FILE]" help:"A secret that queries may name: an environment variable, or a file's content."`
	programFlag
	CPU          float64    `name:"cpu" env:"WEIR_CPU" placeholder:"CORES" help:"The most CPU that queries may use."`
	Uplink       string     `env:"WEIR_UPLINK" placeholder:"RATE" help:"The most that queries may send, such as 2Mbit."`
	Spool        string     `env:"WEIR_SPOOL" default:"1GB" placeholder:"SIZE" help:"Disk for rows that wait to be delivered (default ${default})."`
	StateLimit   string     `env:"WEIR_STATE_LIMIT" default:"1GB" placeholder:"SIZE" help:"Memory for one merge or join, beyond which its query fails (default ${default})."`
	OutboundOnly bool       `env:"WEIR_OUTBOUND_ONLY" help:"Accept no connections, as behind NAT."`
	LogLevel     slog.Level `env:"WEIR_LOG_LEVEL" default:"info" placeholder:"LEVEL" help:"debug, info, warn or error."`
	LogFormat    string     `env:"WEIR_LOG_FORMAT" enum:"text,json" default:"text" placeholder:"text|json" help:"How to write the log."`
}

func (nodeCommand) Help() string {
	return `A flag wins over its environment variable, and that over the --config file.

Examples:
  weir node --data /var/lib/weir --name hq --advertise hq.example.com:7400 --allow-path /srv/results
  weir node --data /var/lib/weir --name fra --label role=pop --allow-path /var/log/nginx --join TOKEN
  weir node --data /var/lib/weir --restore /media/usb/weir.backup --advertise hq.example.com:7400`
}

func (c nodeCommand) Run(ctx context.Context, out console) error {
	config, err := c.config(out)
	if err != nil {
		return inputError{err}
	}
	defer config.Files.Close()
	// The port is taken first, so that a failure here has not used up the node's name by joining.
	listener, err := net.Listen("tcp", c.HTTP)
	if err != nil {
		return errors.Join(node.CheckFolder(config.Dir), fmt.Errorf("--http: %w", err))
	}
	defer listener.Close()
	n, err := node.Start(ctx, config)
	if errors.Is(err, node.ErrRetired) {
		config.Log.Warn(err.Error()) // not a failure, or a supervisor would start it again and again
		return nil
	} else if err != nil {
		return unlessInterrupted(ctx, err)
	}
	defer n.Close()
	access, err := api.KeepAccess(config.Dir, listener.Addr())
	if err != nil {
		return err
	}
	limited, err := api.OpenTokens(config.Dir)
	if err != nil {
		return err
	}
	config.Log.Info("running", "node", n.Name(), "http", access.URL, "data", config.Dir)
	if n.Founded() {
		giveRecoveryKey(n, out, config.Log)
	}
	defer config.Log.Info("stopping", "node", n.Name())
	unmapProgram()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	served := make(chan error, 1)
	go func() {
		served <- (&api.Server{Node: func() *node.Node { return n }, Token: access.Token, Limited: limited}).Serve(ctx, listener)
	}()
	select {
	case err := <-served:
		return err
	case <-n.Retired():
		cancel()
		return <-served
	case <-n.Dismissed():
		cancel()
		return errors.Join(n.CloneError(), <-served)
	}
}

func (c nodeCommand) config(out console) (config node.Config, err error) {
	config = node.Config{
		Dir: cmp.Or(c.Data, defaultData()), Join: strings.TrimSpace(c.Join), Restore: c.Restore, Name: c.Name, OutboundOnly: c.OutboundOnly,
		Network: network.Sockets{}, Listen: c.Listen, Advertise: c.Advertise, CPU: c.CPU, Secret: allowedSecrets(c.AllowSecret),
		Seed: rand.Uint64(), Log: newLogger(out, c.LogFormat, c.LogLevel), Version: version(),
	}
	if !(c.CPU >= 0) || math.IsInf(c.CPU, 0) {
		return config, errors.New("--cpu must be a number of cores above zero, such as 0.5")
	}
	for flag, address := range map[string]string{"listen": c.Listen, "advertise": cmp.Or(c.Advertise, c.Listen), "http": c.HTTP} {
		_, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return config, fmt.Errorf("--%s: write HOST:PORT, not %q", flag, address)
		}
	}
	if config.Labels, err = parseLabels(c.Label); err != nil {
		return config, err
	}
	if config.Spool, err = spec.ParseSize(c.Spool); err != nil {
		return config, fmt.Errorf("--spool: %w", err)
	}
	if config.StateLimit, err = spec.ParseSize(c.StateLimit); err != nil {
		return config, fmt.Errorf("--state-limit: %w", err)
	}
	if c.Uplink != "" {
		if config.Uplink, err = spec.ParseRate(c.Uplink); err != nil {
			return config, fmt.Errorf("--uplink: %w", err)
		}
	}
	if config.Extensions, err = c.extensions(); err != nil {
		return config, err
	}
	if config.Files, err = connector.AllowedFiles(c.AllowPath); err != nil {
		return config, fmt.Errorf("--allow-path: %w", err)
	}
	return config, nil
}

func newLogger(out console, format string, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(out.stderr, options))
	}
	return slog.New(slog.NewTextHandler(out.stderr, options))
}

func parseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if !spec.IsLabelText(key) || !spec.IsLabelText(value) {
			return nil, inputError{fmt.Errorf("--label: write key=value, not %q", pair)}
		}
		if key == "name" {
			return nil, inputError{errors.New("--label: name is not a label; use --name")}
		}
		labels[key] = value
	}
	return labels, nil
}

// allowedSecrets reads a secret each time that it is used, so that its file can be changed without a restart.
func allowedSecrets(allowed []string) func(name string) (string, error) {
	return func(name string) (string, error) {
		for _, entry := range allowed {
			switch known, file, inFile := strings.Cut(entry, "="); {
			case known != name:
			case inFile:
				content, err := os.ReadFile(file)
				return strings.TrimRight(string(content), "\r\n"), err
			case os.Getenv(name) == "":
				return "", fmt.Errorf("the secret %s is not set in the node's environment", name)
			default:
				return os.Getenv(name), nil
			}
		}
		return "", fmt.Errorf("the node does not allow the secret %s: start it with --allow-secret %s", name, name)
	}
}
