package membership

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/wake"
)

const (
	joinPatience = time.Minute // for an admin to be reached
	// A new node gets this much of the catalog at once, members first, and the rest when it has started.
	maxJoinRecords = 256 << 10
	maxJoinRequest = 64 << 10
	maxJoinReply   = 32 << 20
)

type joinRequest struct {
	Token    string             `json:"token"`
	Name     string             `json:"name"`
	Keys     identity.Keys      `json:"keys"`
	Site     catalog.Site       `json:"site"`
	Versions transport.Versions `json:"versions"` // the first release leaves them out
	Proof    []byte             `json:"proof"`    // that it holds the key, bound to this connection
}

type joinReply struct {
	Refusal string         `json:"refusal,omitempty"`
	Grant   identity.Grant `json:"grant"`
	Records []byte         `json:"records,omitempty"`
}

// Join trades a token for an identity, which it leaves in dir with a catalog. The token decides how far the node is
// trusted. Join keeps trying for a minute if no admin can be reached.
func Join(ctx context.Context, net network.Network, dir, token string, p identity.Profile) (*identity.Identity, error) {
	if err := identity.CheckName(p.Name); err != nil {
		return nil, err
	}
	parsed, err := identity.ParseToken(token)
	if err != nil {
		return nil, err
	}
	applicant, err := identity.Apply(dir)
	if err != nil {
		return nil, err
	}
	request := joinRequest{Token: token, Name: p.Name, Keys: applicant.Keys(), Site: siteOf(p), Versions: transport.Spoken()}
	for began := time.Now(); ; {
		var failures []string
		var refusal string
		for _, address := range parsed.Addresses {
			var reply joinReply
			err := transport.AskAdmin(ctx, net, address, parsed.Overlay, func(conn transport.JoinConn) error {
				return askToJoin(conn, applicant, request, &reply)
			})
			switch {
			case err != nil:
				failures = append(failures, fmt.Sprintf("%s: %v", address, err))
			case reply.Refusal != "": // another admin may be of this node's release
				refusal = cmp.Or(refusal, reply.Refusal)
			default:
				return applicant, applicant.Accept(reply.Grant, func() error { return startCatalog(dir, applicant, reply.Records) })
			}
		}
		if refusal != "" {
			return nil, fmt.Errorf("cannot join: %s", refusal)
		}
		// While an admin can be asked, its clock decides, since a new box's may not be set.
		if err := parsed.CheckExpiry(time.Now()); err != nil {
			return nil, err
		}
		if time.Since(began) > joinPatience || !wake.Wait(ctx, nil, time.Second) {
			return nil, fmt.Errorf("cannot join, because no admin node answers (%s): check that it runs, its --advertise, and any firewall",
				strings.Join(failures, "; "))
		}
	}
}

func askToJoin(conn transport.JoinConn, applicant *identity.Identity, request joinRequest, reply *joinReply) error {
	if conn.First {
		// The first release would admit this node and then not understand it. It does refuse, and log, a name with a comma.
		reply.Refusal = transport.Mismatch(request.Name, request.Versions.Newest, conn.Admin, 1)
		request.Name += " cannot join, " + reply.Refusal
		if json.NewEncoder(conn).Encode(request) == nil {
			_ = json.NewDecoder(io.LimitReader(conn, maxJoinReply)).Decode(new(joinReply))
		}
		return nil
	}
	request.Proof = applicant.SignFor(identity.ForJoin, conn.Challenge)
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(conn, maxJoinReply)).Decode(reply)
}

func startCatalog(dir string, id *identity.Identity, records []byte) error {
	c, err := catalog.Open(dir, id)
	if err != nil {
		return err
	}
	return c.Merge(records)
}

func (m observer) ServeJoin(conn transport.JoinConn) []byte {
	var request joinRequest
	if json.NewDecoder(io.LimitReader(conn, maxJoinRequest)).Decode(&request) != nil {
		return nil
	}
	reply, err := m.admit(request, conn.Challenge)
	if err != nil {
		m.log.Warn("refused to let a node join", "from", conn.RemoteAddr(), "reason", err)
		reply = joinReply{Refusal: err.Error()}
	} else {
		m.log.Info("a node joined", "peer", request.Name, "from", conn.RemoteAddr())
	}
	message, _ := json.Marshal(reply) // it holds only text and bytes
	return message
}

func (m *Membership) admit(request joinRequest, challenge []byte) (reply joinReply, err error) {
	token, err := m.checkToken(request.Token)
	if err != nil {
		return reply, err
	}
	if err := identity.CheckName(request.Name); err != nil {
		return reply, err
	}
	if _, err := m.id.Pair(request.Keys); err != nil || !identity.Verify(request.Keys.Signing, identity.ForJoin, challenge, request.Proof) {
		return reply, errors.New("the node's keys are not valid")
	}
	if err := m.checkVersions(request); err != nil {
		return reply, err
	}
	m.admitting.Lock()
	defer m.admitting.Unlock()
	member := catalog.Member{
		Name: request.Name, ID: identity.NewID(), Keys: request.Keys, Admin: token.Admin, Host: token.Host, FixedLabels: token.Labels, Site: request.Site,
	}
	if holder, taken := m.catalog.Member(request.Name); taken && !holder.Revoked {
		if !holder.Keys.Signing.Equal(request.Keys.Signing) {
			return reply, fmt.Errorf("the name %[1]s is taken: choose another with --name or, if that node is gone for good, run `weir revoke %[1]s` first", request.Name)
		}
		member.ID = holder.ID // its last try was cut short
	}
	if reply.Grant, err = m.id.Grant(subjectOf(member), time.Now()); err != nil {
		return reply, err
	}
	if err := m.catalog.Admit(member); err != nil {
		return reply, err
	}
	m.refresh()
	reply.Records, _, err = m.catalog.Missing(nil, maxJoinRecords)
	return reply, err
}

func (m *Membership) checkToken(text string) (identity.Token, error) {
	token, err := identity.ParseToken(text)
	switch {
	case err != nil:
		return token, err
	case !m.id.Admin():
		return token, identity.ErrNotAdmin
	case !token.Overlay.Equal(m.id.Authority()):
		return token, errors.New("the join token is for another overlay, or from an authority that was replaced")
	case m.catalog.Revocation(token.Issuer) != nil:
		return token, errors.New("the join token comes from a node that was revoked: get a new one with `weir token`")
	}
	return token, token.CheckExpiry(time.Now())
}

// checkVersions keeps its refusal for the status, until another node asks to join.
func (m *Membership) checkVersions(request joinRequest) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turnedAway = ""
	if m.transport.Versions().Overlaps(request.Versions) {
		return nil
	}
	reason := transport.Mismatch(m.id.Name(), m.transport.Versions().Newest, request.Name, max(request.Versions.Newest, 1))
	m.turnedAway = request.Name + " could not join; " + reason
	return errors.New(reason)
}
