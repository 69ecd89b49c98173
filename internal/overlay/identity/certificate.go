package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"slices"
	"time"
)

// Lifetime is how long a certificate is valid. It is renewed once a third of that has passed.
const Lifetime = 90 * 24 * time.Hour

const adminUnit = "admin"

// Subject is what a certificate says of a node.
type Subject struct {
	Name, ID string
	Admin    bool
	Key      ed25519.PublicKey
	Expires  time.Time
}

// Grant is what an admin gives a new node.
type Grant struct {
	Overlay     ed25519.PublicKey `json:"overlay,omitempty"`
	Signer      ed25519.PublicKey `json:"signer,omitempty"` // the authority that signed, if it is not the first
	Certificate []byte            `json:"certificate,omitempty"`
	Authority   []byte            `json:"authority,omitempty"` // the CA's seed, for admins only
}

func (g Grant) signer() ed25519.PublicKey {
	if g.Signer != nil {
		return g.Signer
	}
	return g.Overlay
}

// Grant signs a certificate that is valid from now, and shares the authority with its subject if that is an admin.
func (id *Identity) Grant(s Subject, now time.Time) (Grant, error) {
	return id.grantBy(id.authority(), s, now)
}

func (id *Identity) grantBy(authority Key, s Subject, now time.Time) (grant Grant, err error) {
	if authority == nil {
		return grant, ErrNotAdmin
	}
	if err := CheckName(s.Name); err != nil {
		return grant, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: s.Name, SerialNumber: s.ID},
		NotBefore: now,
		NotAfter:  now.Add(Lifetime),
	}
	if s.Admin {
		template.Subject.OrganizationalUnit = []string{adminUnit}
		grant.Authority = authority.seed()
	}
	issuer := &x509.Certificate{Subject: pkix.Name{CommonName: "weir"}}
	grant.Overlay = id.overlay
	if !id.overlay.Equal(authority.Public()) {
		grant.Signer = authority.Public()
	}
	grant.Certificate, err = x509.CreateCertificate(rand.Reader, template, issuer, s.Key, ed25519.PrivateKey(authority))
	return grant, err
}

// Inspect checks that an overlay's authority signed a certificate. Whether it is too old is for the caller to judge.
func Inspect(overlay ed25519.PublicKey, certificate *x509.Certificate) (Subject, error) {
	_, ok := certificate.PublicKey.(ed25519.PublicKey)
	if !ok || len(overlay) != ed25519.PublicKeySize || !ed25519.Verify(overlay, certificate.RawTBSCertificate, certificate.Signature) {
		return Subject{}, errors.New("the certificate is from another overlay")
	}
	return Claimed(certificate), nil
}

// Claimed returns what a certificate says, whoever signed it.
func Claimed(certificate *x509.Certificate) Subject {
	key, _ := certificate.PublicKey.(ed25519.PublicKey)
	return Subject{
		Name:    certificate.Subject.CommonName,
		ID:      certificate.Subject.SerialNumber,
		Admin:   slices.Contains(certificate.Subject.OrganizationalUnit, adminUnit),
		Key:     key,
		Expires: certificate.NotAfter,
	}
}

// Certificate returns the node's current certificate, with its key.
func (id *Identity) Certificate() *tls.Certificate { return id.certificate.Load() }

// RenewalDue reports whether the node should ask an admin for a new certificate.
func (id *Identity) RenewalDue(now time.Time) bool {
	return now.After(id.Certificate().Leaf.NotBefore.Add(Lifetime / 3))
}

// Renew saves a new certificate for the same node, and presents it from then on.
func (id *Identity) Renew(der []byte) error {
	id.saving.Lock()
	defer id.saving.Unlock()
	grant := Grant{Overlay: id.overlay, Signer: id.Authority(), Certificate: der}
	if authority := id.authority(); authority != nil {
		grant.Authority = authority.seed()
	}
	return id.present(grant)
}

func (id *Identity) present(grant Grant) error {
	certificate, subject, err := id.parseOwn(grant)
	if err != nil {
		return err
	}
	if subject.Name != id.Name() || subject.ID != id.ID() || subject.Admin != (grant.Authority != nil) {
		return errors.New("the certificate is for another node")
	}
	if err := id.save(grant, true); err != nil {
		return err
	}
	id.certificate.Store(certificate)
	return nil
}

func (id *Identity) adopt(grant Grant) error {
	id.overlay = grant.Overlay
	certificate, subject, err := id.parseOwn(grant)
	if err != nil {
		return err
	}
	if subject.Admin {
		if len(grant.Authority) != ed25519.SeedSize {
			return errors.New("an admin's certificate comes without the overlay's key")
		}
		authority := KeyOf(grant.Authority)
		if id.held.Store(&authority); !grant.signer().Equal(authority.Public()) {
			return errors.New("the overlay's private key does not match its public key")
		}
	}
	id.subject = subject
	id.Obey(grant.signer())
	id.certificate.Store(certificate)
	return nil
}

func (id *Identity) parseOwn(grant Grant) (*tls.Certificate, Subject, error) {
	leaf, err := x509.ParseCertificate(grant.Certificate)
	if err != nil {
		return nil, Subject{}, err
	}
	subject, err := Inspect(grant.signer(), leaf)
	if err != nil {
		return nil, Subject{}, err
	}
	if !subject.Key.Equal(id.signing.Public()) {
		return nil, Subject{}, errors.New("the certificate is for another key")
	}
	return &tls.Certificate{Certificate: [][]byte{grant.Certificate}, PrivateKey: id.signing, Leaf: leaf}, subject, nil
}
