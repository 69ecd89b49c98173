// Package webhook posts rows to a URL.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

const (
	// longestRetryAfter bounds how long a server can make a webhook wait.
	longestRetryAfter = 5 * time.Minute
	// largestPost is what nginx takes by default. Only a row that is larger by itself makes a larger body.
	largestPost = 1 << 20
)

type target struct {
	connector.Credentials
	format.Output
	endpoint, endpointSecret string
	headers                  http.Header
	tokenHeader              string
	array                    bool
	most                     int
}

// ReadSink reads a sink's options.
func ReadSink(r *spec.OptionReader, _ spec.Sink) connector.Target {
	const example = "https://example.com/hook"
	t := &target{Output: format.ReadOutput(r, "json"), endpointSecret: r.Text("endpoint_secret", "")}
	if t.endpointSecret == "" {
		t.endpoint = r.Required("endpoint", example)
		connector.CheckURL(r, "endpoint", t.endpoint, example, "http", "https")
	} else if _, both := r.Lookup("endpoint"); both {
		r.Fail("endpoint", "give endpoint or endpoint_secret, not both")
	}
	t.headers = readHeaders(r)
	t.tokenHeader = r.Text("token_header", "")
	if t.tokenHeader != "" && !httpguts.ValidHeaderFieldName(t.tokenHeader) {
		r.Fail("token_header", "token_header is the name of a header, such as 'X-Api-Key'")
	}
	if t.array = r.Choice("framing", "newline_delimited", "newline_delimited", "array") == "array"; t.array && t.Name != "json" {
		r.Fail("framing", "framing = 'array' needs format = 'json'")
	}
	t.most = max(1, int(min(r.Positive("batch_max_events", connector.GroupMessages), 1e6)))
	t.ReadLogin(r)
	t.ReadToken(r)
	t.ReadTLS(r)
	return t
}

// readHeaders reads a list of headers. Quotes round a value that holds a comma are not part of it.
func readHeaders(r *spec.OptionReader) http.Header {
	const quoted = `"(?:[^"\\]|\\.)*"`
	item, whole, escape := regexp.MustCompile(`(?:`+quoted+`|[^,])+`), regexp.MustCompile(`^`+quoted+`$`), regexp.MustCompile(`\\(.)`)
	headers := http.Header{}
	for _, header := range item.FindAllString(r.Text("headers", ""), -1) {
		name, value, ok := strings.Cut(header, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if strings.Contains(value, ",") && whole.MatchString(value) {
			value = escape.ReplaceAllString(value[1:len(value)-1], "$1")
		}
		switch {
		case !ok && name == "":
			continue
		case !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			r.Fail("headers", `write headers as 'Name: value, Other-Name: value', and a value that holds a comma as "a, b"`)
		case strings.EqualFold(name, "Authorization"):
			r.Fail("headers", "a script is stored on every node, so it may not hold credentials: use token_secret or password_secret")
		case strings.EqualFold(name, "Host") && !httpguts.ValidHostHeader(value):
			r.Fail("headers", "Host is a name and perhaps a port, such as 'Host: example.com:8080'")
		}
		headers.Add(name, value)
	}
	return headers
}

func (t *target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	encoder := t.Encoder(schema)
	s := connector.NewMessageSink(host, encoder, (&webhook{target: t, host: host, header: encoder.Header(nil)}).dial)
	s.Most = t.most
	return s, nil
}

// webhook posts each group of rows as one request.
type webhook struct {
	*target
	host *connector.Host
	// header is the format's, which starts each body.
	header    []byte
	notBefore time.Time

	url     string
	secrets *connector.Secrets
	client  *http.Client
	// limit is the largest body of several rows that is worth trying. Each 413 lowers it.
	limit int
}

func (w *webhook) dial(context.Context) (_ connector.Publisher, err error) {
	if w.secrets, err = w.Fetch(w.host); err != nil {
		return nil, err
	}
	if w.url = w.host.Expand(w.endpoint); w.endpointSecret != "" {
		w.url = w.secrets.Get(w.endpointSecret)
	}
	w.limit = largestPost
	w.client = &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: w.secrets.Tls, ForceAttemptHTTP2: true,
			TLSHandshakeTimeout: connector.Patience, IdleConnTimeout: connector.Patience,
		},
		// A redirect can turn a POST into a GET, whose 200 would pass for delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return w, w.secrets.Err
}

func (w *webhook) Close() { w.client.CloseIdleConnections() }

func (w *webhook) Publish(ctx context.Context, messages []connector.Message) error {
	connector.SetOutcome(messages, connector.NotTaken)
	body, contentType := w.body(messages)
	if len(messages) > 1 && len(body) > w.limit {
		return connector.ErrTooMany
	}
	select {
	case <-time.After(time.Until(w.notBefore)):
	case <-ctx.Done():
		return ctx.Err()
	}
	err := w.post(ctx, messages, body, contentType)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the URL, which may be a secret
	}
	if err == nil || errors.Is(err, connector.ErrTooMany) {
		return err
	}
	name, _, _ := strings.Cut(w.url, "?")
	if w.endpointSecret != "" {
		name = "the URL in the secret " + w.endpointSecret
	}
	return w.secrets.Scrub(fmt.Errorf("post to %s: %w", name, err))
}

func (w *webhook) post(ctx context.Context, messages []connector.Message, body []byte, contentType string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*w.host.Timeout()+connector.UploadTime(len(body)), connector.ErrSilent)
	defer cancel()
	// The client sends a request again by itself when a connection that it had kept turns out to be closed.
	var sent atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Add(1) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return errors.New("it is not a valid URL")
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("User-Agent", "weir")
	maps.Copy(request.Header, w.headers)
	request.Host = cmp.Or(w.headers.Get("Host"), request.Host)
	request.Header.Set("Idempotency-Key", connector.GroupID(messages))
	switch {
	case w.Token != "" && w.tokenHeader != "":
		request.Header.Set(w.tokenHeader, w.secrets.Token)
	case w.Token != "":
		request.Header.Set("Authorization", "Bearer "+w.secrets.Token)
	case w.Username != "":
		request.SetBasicAuth(w.Username, w.secrets.Password)
	}
	response, err := w.client.Do(request)
	status := 0
	if err == nil {
		status = response.StatusCode
	}
	noteCopies(messages, int(sent.Load()), status)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if status/100 == 2 {
		return nil
	}
	w.notBefore = retryTime(response.Header.Get("Retry-After"), time.Now())
	answer := fmt.Sprintf("it answered %d %s", status, http.StatusText(status))
	if status == http.StatusRequestEntityTooLarge {
		if len(messages) > 1 {
			w.limit = len(body) - 1
			return connector.ErrTooMany
		}
		answer += fmt.Sprintf(" to one row of %d bytes", len(body))
	}
	// A server may repeat a secret in any encoding, so its words are shown only when it was sent none.
	if said = bytes.TrimSpace(said); len(said) > 0 && w.Token+w.Password+w.endpointSecret == "" {
		answer += fmt.Sprintf(": %.200q", said)
	}
	return errors.New(answer)
}

// noteCopies records what the server may have of a request that was sent so many times. Status is 0 for no answer.
func noteCopies(messages []connector.Message, sent, status int) {
	if sent == 0 || status == http.StatusRequestEntityTooLarge {
		return
	}
	for i := range messages {
		messages[i].Copies += sent - 1
	}
	// A gateway that gave up waiting has passed the request on.
	if status == 0 || status == http.StatusGatewayTimeout {
		connector.SetOutcome(messages, connector.Unknown)
	}
}

func (w *webhook) body(messages []connector.Message) (body []byte, contentType string) {
	rows := make([][]byte, len(messages))
	for i, m := range messages {
		rows[i] = m.Body
	}
	if w.array {
		return fmt.Appendf(nil, "[%s]", bytes.Join(rows, []byte(","))), "application/json"
	}
	body = slices.Concat(w.header, bytes.Join(rows, []byte("\n")), []byte("\n"))
	switch {
	case w.Name == "json" && w.most == 1:
		return body, "application/json"
	case w.Name == "json":
		return body, "application/x-ndjson"
	case w.Name == "csv":
		return body, "text/csv; charset=utf-8"
	}
	return body, "text/plain; charset=utf-8"
}

// retryTime reads a Retry-After header: seconds, or a date.
func retryTime(header string, now time.Time) time.Time {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		wait = date.Sub(now)
	}
	return now.Add(min(wait, longestRetryAfter))
}
