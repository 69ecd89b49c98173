package connector

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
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

func (s *Secrets) hide(text string) string {
	for _, value := range s.values {
		text = strings.ReplaceAll(text, value, "[secret]")
	}
	return text
}

// Scrub keeps the secrets out of an error, in case a server has repeated one.
func (s *Secrets) Scrub(err error) error {
	if err == nil || s.hide(err.Error()) == err.Error() {
		return err
	}
	return errors.New(s.hide(err.Error()))
}

// Admits checks a request for the token, given as a bearer token or as the password of any user.
func (s *Secrets) Admits(request *http.Request) bool {
	scheme, given, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, given, _ = request.BasicAuth()
	}
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(s.Token))
	return s.Token == "" || subtle.ConstantTimeCompare(got[:], want[:]) == 1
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

// Listener is where a connector accepts connections.
type Listener struct {
	Address string
	Credentials
}

// ReadListener reads the option address, and those for TLS.
func ReadListener(r *spec.OptionReader, example string) Listener {
	l := Listener{Address: r.Required("address", example)}
	_, port, err := net.SplitHostPort(l.Address)
	if number, _ := strconv.ParseUint(port, 10, 32); l.Address != "" && (err != nil || number == 0 || number > 65535) {
		r.Fail("address", fmt.Sprintf("the address '%s' is not a host and a port, such as '%s'", l.Address, example))
	}
	if l.ReadTLS(r); l.authority != "" && l.cert == "" {
		r.Fail("tls_ca_secret", "to check clients' certificates, a server needs its own: add tls_cert_secret and tls_key_secret")
	}
	return l
}

// ReadAccess reads who may use an HTTP server. One that others can reach is open to all only if the script says so.
func (l *Listener) ReadAccess(r *spec.OptionReader) {
	l.ReadToken(r)
	host, _, _ := net.SplitHostPort(l.Address)
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	if open := r.Bool("allow_anonymous", false); !open && !local && l.Token == "" && l.authority == "" && l.Address != "" {
		r.Fail("address", fmt.Sprintf("other machines can reach %s: add token_secret = 'NAME', or allow_anonymous = true", l.Address))
	}
}

// Listen opens the TCP socket.
func (l *Listener) Listen(host *Host) (net.Listener, *Secrets, error) {
	s, err := l.Fetch(host)
	if err != nil {
		return nil, nil, err
	}
	socket, err := net.Listen("tcp", l.Address)
	if err == nil && s.Tls != nil {
		socket = tls.NewListener(socket, s.Tls)
	}
	return socket, s, err
}
