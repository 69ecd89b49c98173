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

// credentials names a connector's secrets. Their values are fetched at each connection, so a changed one takes effect.
type credentials struct {
	username                 string
	password, token          string
	authority, cert, certKey string
}

// readSecret reads the option that names a secret, and refuses the secret itself.
func readSecret(r *spec.OptionReader, key string) string {
	if _, inline := r.Lookup(key); inline {
		r.Fail(key, fmt.Sprintf("a script is stored on every node, so it may not hold a %s: name a secret with %s_secret = 'NAME'", key, key))
	}
	return r.Text(key+"_secret", "")
}

func (c *credentials) readLogin(r *spec.OptionReader) {
	c.username, c.password = r.Text("username", ""), readSecret(r, "password")
	if c.password != "" && c.username == "" {
		r.Fail("password_secret", "a password needs a user: add username = 'NAME'")
	}
}

func (c *credentials) readToken(r *spec.OptionReader) { c.token = readSecret(r, "token") }

func (c *credentials) readTLS(r *spec.OptionReader) {
	c.authority, c.cert, c.certKey = r.Text("tls_ca_secret", ""), r.Text("tls_cert_secret", ""), r.Text("tls_key_secret", "")
	if (c.cert == "") != (c.certKey == "") {
		r.Fail("tls_cert_secret", "tls_cert_secret and tls_key_secret go together: give both")
	}
}

func (c *credentials) wantsTLS() bool { return c.authority != "" || c.cert != "" }

// secrets is the values of some credentials.
type secrets struct {
	host            *Host
	password, token string
	// tls is nil unless a certificate or an authority is named.
	tls    *tls.Config
	values []string
	err    error
}

func (c *credentials) fetch(host *Host) (*secrets, error) {
	s := &secrets{host: host}
	s.password, s.token = s.get(c.password), s.get(c.token)
	authority, cert, key := s.get(c.authority), s.get(c.cert), s.get(c.certKey)
	if s.err != nil || !c.wantsTLS() {
		return s, s.err
	}
	s.tls = &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != "" {
		// A client trusts servers signed by it, and a server lets in only clients signed by it.
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM([]byte(authority)) {
			return nil, fmt.Errorf("the secret %s holds no PEM certificate", c.authority)
		}
		s.tls.RootCAs, s.tls.ClientCAs, s.tls.ClientAuth = pool, pool, tls.RequireAndVerifyClientCert
	}
	if cert != "" {
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("the secrets %s and %s are not a PEM certificate and its key", c.cert, c.certKey)
		}
		s.tls.Certificates = []tls.Certificate{pair}
	}
	return s, nil
}

func (s *secrets) get(name string) string {
	if name == "" || s.err != nil {
		return ""
	} else if s.host.Secret == nil {
		s.err = fmt.Errorf("this node has no secret %s", name)
		return ""
	}
	value, err := s.host.Secret(name)
	// A secret kept in a file tends to end in a newline.
	if value = strings.TrimRight(value, "\r\n"); err != nil {
		s.err = err
	} else if value == "" {
		s.err = fmt.Errorf("the secret %s is empty", name)
	} else {
		s.values = append(s.values, value)
	}
	return value
}

func (s *secrets) hide(text string) string {
	for _, value := range s.values {
		text = strings.ReplaceAll(text, value, "[secret]")
	}
	return text
}

// scrub keeps the secrets out of an error, in case a server has repeated one.
func (s *secrets) scrub(err error) error {
	if err == nil || s.hide(err.Error()) == err.Error() {
		return err
	}
	return errors.New(s.hide(err.Error()))
}

// admits checks a request for the token, given as a bearer token or as the password of any user.
func (s *secrets) admits(request *http.Request) bool {
	scheme, given, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, given, _ = request.BasicAuth()
	}
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(s.token))
	return s.token == "" || subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// checkURL checks the URL in an option. Its messages leave the URL out, because it may hold a password.
func checkURL(r *spec.OptionReader, key, text, example string, schemes ...string) {
	parsed, err := url.Parse(strings.ReplaceAll(text, spec.EachNode, "node"))
	switch {
	case text == "":
	case err != nil || parsed.Hostname() == "" || !slices.Contains(schemes, parsed.Scheme):
		r.Fail(key, fmt.Sprintf("%s must be a URL such as '%s', starting with one of %s", key, example, strings.Join(schemes, ", ")))
	case parsed.User != nil:
		r.Fail(key, fmt.Sprintf("%s may not hold a user or a password: use username, and name a secret with password_secret", key))
	}
}

// splitList splits at commas.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// listener is where a connector accepts connections.
type listener struct {
	address string
	credentials
}

func readListener(r *spec.OptionReader, example string) listener {
	l := listener{address: r.Required("address", example)}
	_, port, err := net.SplitHostPort(l.address)
	if number, _ := strconv.ParseUint(port, 10, 32); l.address != "" && (err != nil || number == 0 || number > 65535) {
		r.Fail("address", fmt.Sprintf("the address '%s' is not a host and a port, such as '%s'", l.address, example))
	}
	if l.readTLS(r); l.authority != "" && l.cert == "" {
		r.Fail("tls_ca_secret", "to check clients' certificates, a server needs its own: add tls_cert_secret and tls_key_secret")
	}
	return l
}

// readAccess reads who may use an HTTP server. One that others can reach is open to all only if the script says so.
func (l *listener) readAccess(r *spec.OptionReader) {
	l.readToken(r)
	host, _, _ := net.SplitHostPort(l.address)
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	if open := r.Bool("allow_anonymous", false); !open && !local && l.token == "" && l.authority == "" && l.address != "" {
		r.Fail("address", fmt.Sprintf("other machines can reach %s: add token_secret = 'NAME', or allow_anonymous = true", l.address))
	}
}

func (l *listener) listen(host *Host) (net.Listener, *secrets, error) {
	s, err := l.fetch(host)
	if err != nil {
		return nil, nil, err
	}
	socket, err := net.Listen("tcp", l.address)
	if err == nil && s.tls != nil {
		socket = tls.NewListener(socket, s.tls)
	}
	return socket, s, err
}
