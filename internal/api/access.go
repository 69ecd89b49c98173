package api

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/weirstream/weir/internal/atomicfile"
)

// accessFile is the file in a data folder that tells local clients how to reach its node.
const accessFile = "api.json"

// Access is a node's address and API token.
type Access struct {
	Version int    `json:"version"`
	URL     string `json:"url"`
	Token   string `json:"token"`
}

// NewAccess makes a token for a node that listens at address.
func NewAccess(address net.Addr) Access {
	host, port, _ := net.SplitHostPort(address.String())
	if ip := net.ParseIP(host); ip != nil && ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return Access{Version: 1, URL: "http://" + net.JoinHostPort(host, port), Token: rand.Text()}
}

// Dashboard returns a link that opens the dashboard. The token is in the fragment, which a browser sends to no one.
func (a Access) Dashboard() string {
	return strings.TrimSuffix(a.URL, "/") + "/#token=" + url.PathEscape(a.Token)
}

// ReadAccess reads a data folder's access file.
func ReadAccess(dir string) (Access, error) {
	var access Access
	data, err := os.ReadFile(filepath.Join(dir, accessFile))
	if errors.Is(err, fs.ErrNotExist) {
		return access, fmt.Errorf("no node has run in %s: start one with weir node --data %s, or pass --data or --server", dir, dir)
	}
	if err == nil {
		err = json.Unmarshal(data, &access)
	}
	if err != nil {
		return access, fmt.Errorf("read the node's API token: %w", err)
	}
	return access, nil
}

// KeepAccess records a node's address in its data folder. The token stays the same across restarts.
func KeepAccess(dir string, address net.Addr) (Access, error) {
	access := NewAccess(address)
	if old, err := ReadAccess(dir); err == nil && old.Token != "" {
		if access.Token = old.Token; access == old {
			return access, nil // a node must start on a full disk too
		}
	}
	data, err := json.MarshalIndent(access, "", "  ")
	if err != nil {
		return access, err
	}
	return access, atomicfile.Write(filepath.Join(dir, accessFile), append(data, '\n'), false)
}
