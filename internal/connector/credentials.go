package connector

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/spec"
)

// Credentials names a connector's secrets. Their values are fetched at each connection, so a changed one takes effect.
type Credentials struct {
	Username                 string
	Password, Token          string
	authority, cert, certKey string
}

// ReadSecret reads the option that names a secret, and refuses the secret itself.
func ReadSecret(r *spec.OptionReader, key string) string {
	if _, inline := r.Lookup(key); inline {
		r.Fail(key, fmt.Sprintf("a script is stored on every node, so it may not hold a %s: name a secret with %s_secret = 'NAME'", key, key))
	}
	return r.Text(key+"_secret", "")
}

// ReadLogin reads the options username and password_secret.
func (c *Credentials) ReadLogin(r *spec.OptionReader) {
	c.Username, c.Password = r.Text("username", ""), ReadSecret(r, "password")
	if c.Password != "" && c.Username == "" {
		r.Fail("password_secret", "a password needs a user: add username = 'NAME'")
	}
}

// ReadToken reads the option token_secret.
func (c *Credentials) ReadToken(r *spec.OptionReader) { c.Token = ReadSecret(r, "token") }

// ReadTLS reads the options that name certificates.
func (c *Credentials) ReadTLS(r *spec.OptionReader) {
	c.authority, c.cert, c.certKey = r.Text("tls_ca_secret", ""), r.Text("tls_cert_secret", ""), r.Text("tls_key_secret", "")
	if (c.cert == "") != (c.certKey == "") {
		r.Fail("tls_cert_secret", "tls_cert_secret and tls_key_secret go together: give both")
	}
}

// WantsTLS reports whether any of those is given.
func (c *Credentials) WantsTLS() bool { return c.authority != "" || c.cert != "" }

// Secrets is the values of some credentials.
type Secrets struct {
	host            *Host
	Password, Token string
	// Tls is nil unless a certificate or an authority is named.
	Tls    *tls.Config
	values []string
	Err    error
}

// Fetch returns the present values.
func (c *Credentials) Fetch(host *Host) (*Secrets, error) {
	s := &Secrets{host: host}
	s.Password, s.Token = s.Get(c.Password), s.Get(c.Token)
	authority, cert, key := s.Get(c.authority), s.Get(c.cert), s.Get(c.certKey)
	if s.Err != nil || !c.WantsTLS() {
		return s, s.Err
	}
	s.Tls = &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != "" {
		// A client trusts servers signed by it, and a server lets in only clients signed by it.
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM([]byte(authority)) {
			return nil, fmt.Errorf("the secret %s holds no PEM certificate", c.authority)
		}
		s.Tls.RootCAs, s.Tls.ClientCAs, s.Tls.ClientAuth = pool, pool, tls.RequireAndVerifyClientCert
	}
	if cert != "" {
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("the secrets %s and %s are not a PEM certificate and its key", c.cert, c.certKey)
		}
		s.Tls.Certificates = []tls.Certificate{pair}
	}
	return s, nil
}

// Get fetches one more, and keeps a fault in Err.
func (s *Secrets) Get(name string) string {
	if name == "" || s.Err != nil {
		return ""
	} else if s.host.Secret == nil {
		s.Err = fmt.Errorf("this node has no secret %s", name)
		return ""
	}
	value, err := s.host.Secret(name)
	// A secret kept in a file tends to end in a newline.
	if value = strings.TrimRight(value, "\r\n"); err != nil {
		s.Err = err
	} else if value == "" {
		s.Err = fmt.Errorf("the secret %s is empty", name)
	} else {
		s.values = append(s.values, value)
	}
	return value
}

// Scrub keeps the secrets out of an error, in case a server has repeated one.
func (s *Secrets) Scrub(err error) error {
	for _, value := range s.values {
		if err != nil && strings.Contains(err.Error(), value) {
			err = errors.New(strings.ReplaceAll(err.Error(), value, "[secret]"))
		}
	}
	return err
}

// CheckURL checks the URL in an option. Its messages leave the URL out, because it may hold a password.
func CheckURL(r *spec.OptionReader, key, text, example string, schemes ...string) {
	parsed, err := url.Parse(strings.ReplaceAll(text, spec.EachNode, "node"))
	switch {
	case text == "":
	case err != nil || parsed.Hostname() == "" || !slices.Contains(schemes, parsed.Scheme):
		r.Fail(key, fmt.Sprintf("%s must be a URL such as '%s', starting with one of %s", key, example, strings.Join(schemes, ", ")))
	case parsed.User != nil:
		r.Fail(key, fmt.Sprintf("%s may not hold a user or a password: use username, and name a secret with password_secret", key))
	}
}

// SplitList splits at commas.
func SplitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
