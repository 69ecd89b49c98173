package api

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/metrics"
	"github.com/weirstream/weir/internal/node"
)

// done is the answer to a request that has no result.
type done struct{}

func getStatus(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	return reply(w, n.Status(r.Context()), nil)
}

func getMetrics(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	metrics.Handler(metrics.Node{Name: n.Name(), Members: n.Members(), Report: n.Report(false), Health: n.Health(r.Context())}).ServeHTTP(w, r)
	return nil
}

type applyRequest struct {
	node.Script
	Replace bool `json:"replace"`
	DryRun  bool `json:"dry_run"`
}

func postApply(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	request, err := decode[applyRequest](r)
	if err != nil {
		return err
	}
	applied, err := n.Apply(r.Context(), request.Script, node.ApplyOptions{Replace: request.Replace, DryRun: request.DryRun})
	return reply(w, applied, err)
}

func getDefinitions(n *node.Node, w http.ResponseWriter, _ *http.Request) error {
	listed, err := n.List()
	return reply(w, listed, err)
}

type removal struct {
	Removed bool `json:"removed"`
}

func deleteDefinition(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	removed, err := n.Remove(r.PathValue("name"))
	return reply(w, removal{removed}, err)
}

func postQuery(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	script, err := decode[node.Script](r)
	if err != nil {
		return err
	}
	stream := newEventStream(w, r)
	q, err := n.Query(r.Context(), script, stream)
	return stream.end(&q.Rows, err)
}

func postExplain(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	script, err := decode[node.Script](r)
	if err != nil {
		return err
	}
	document, err := n.Trial(r.Context(), script, trialLength)
	return reply(w, document, err)
}

func getRows(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	recent, err := intParameter(r, "recent")
	if err != nil {
		return err
	}
	stream := newEventStream(w, r)
	return stream.end(nil, n.Tail(r.Context(), r.PathValue("name"), recent, r.URL.Query().Get("follow") == "true", stream))
}

func postMove(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	request, err := decode[node.MoveRequest](r)
	if err != nil {
		return err
	}
	if request.Query = r.PathValue("name"); request.Node == "" && !request.Unpin {
		return &node.InputError{Err: errors.New("name the node to move to, or ask to unpin")}
	}
	return reply(w, done{}, n.Move(r.Context(), request))
}

// TokenRequest asks for a join token. TTL is a duration such as "1h".
type TokenRequest struct {
	TTL    string            `json:"ttl,omitempty"`
	Admin  bool              `json:"admin,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

type tokenReply struct {
	Token string `json:"token"`
}

func postToken(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	request, err := decode[TokenRequest](r)
	if err != nil {
		return err
	}
	ttl, err := spec.ParseDuration(cmp.Or(request.TTL, "1h"))
	if err == nil && ttl == 0 {
		err = errors.New("a token's ttl must be above zero")
	}
	if err != nil {
		return &node.InputError{Err: err}
	}
	token, err := n.Token(ttl, request.Admin, request.Labels)
	return reply(w, tokenReply{token}, err)
}

func postRevoke(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	return reply(w, done{}, n.Revoke(r.Context(), r.PathValue("name")))
}

func postDrain(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	return reply(w, done{}, n.Drain(r.Context(), r.PathValue("name")))
}

func postUncordon(n *node.Node, w http.ResponseWriter, r *http.Request) error {
	return reply(w, done{}, n.Uncordon(r.PathValue("name")))
}
