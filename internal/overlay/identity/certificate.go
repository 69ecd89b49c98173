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
	Certificate []byte            `json:"certificate,omitempty"`
	Authority   []byte            `json:"authority,omitempty"` // the CA's seed, for admins only
}

// Grant signs a certificate that is valid from now, and shares the authority with its subject if that is an admin.
func (id *Identity) Grant(s Subject, now time.Time) (grant Grant, err error) {
	if !id.Admin() {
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
		grant.Authority = id.authority.Seed()
	}
	issuer := &x509.Certificate{Subject: pkix.Name{CommonName: "weir"}}
	grant.Overlay = id.overlay
	grant.Certificate, err = x509.CreateCertificate(rand.Reader, template, issuer, s.Key, id.authority)
	return grant, err
}

// Inspect checks that an overlay's authority signed a certificate. Whether it is too old is for the caller to judge.
func Inspect(overlay ed25519.PublicKey, certificate *x509.Certificate) (Subject, error) {
	key, ok := certificate.PublicKey.(ed25519.PublicKey)
	if !ok || len(overlay) != ed25519.PublicKeySize || !ed25519.Verify(overlay, certificate.RawTBSCertificate, certificate.Signature) {
		return Subject{}, errors.New("the certificate is from another overlay")
	}
	return Subject{
		Name:    certificate.Subject.CommonName,
		ID:      certificate.Subject.SerialNumber,
		Admin:   slices.Contains(certificate.Subject.OrganizationalUnit, adminUnit),
		Key:     key,
		Expires: certificate.NotAfter,
	}, nil
}

// Certificate returns the node's current certificate, with its key.
func (id *Identity) Certificate() *tls.Certificate { return id.certificate.Load() }

// RenewalDue reports whether the node should ask an admin for a new certificate.
func (id *Identity) RenewalDue(now time.Time) bool {
	return now.After(id.Certificate().Leaf.NotBefore.Add(Lifetime / 3))
}

// Renew saves a new certificate for the same node, and presents it from then on. Calls must not overlap.
func (id *Identity) Renew(der []byte) error {
	certificate, subject, err := id.parseOwn(der)
	if err != nil {
		return err
	}
	if subject.Name != id.Name() || subject.ID != id.ID() || subject.Admin != id.Admin() {
		return errors.New("the certificate is for another node")
	}
	if err := id.save(der, true); err != nil {
		return err
	}
	id.certificate.Store(certificate)
	return nil
}

func (id *Identity) adopt(grant Grant) error {
	id.overlay = grant.Overlay
	certificate, subject, err := id.parseOwn(grant.Certificate)
	if err != nil {
		return err
	}
	if subject.Admin {
		if len(grant.Authority) != ed25519.SeedSize {
			return errors.New("an admin's certificate comes without the overlay's key")
		}
		id.authority = ed25519.NewKeyFromSeed(grant.Authority)
		if !id.overlay.Equal(id.authority.Public()) {
			return errors.New("the overlay's private key does not match its public key")
		}
	}
	id.subject = subject
	id.certificate.Store(certificate)
	return nil
}

func (id *Identity) parseOwn(der []byte) (*tls.Certificate, Subject, error) {
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, Subject{}, err
	}
	subject, err := Inspect(id.overlay, leaf)
	if err != nil {
		return nil, Subject{}, err
	}
	if !subject.Key.Equal(id.signing.Public()) {
		return nil, Subject{}, errors.New("the certificate is for another key")
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: id.signing, Leaf: leaf}, subject, nil
}
