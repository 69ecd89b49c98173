package identity

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/internal/atomicfile"
)

const (
	fileVersion   = 1
	identityFile  = "identity.json"
	applicantFile = "applicant.json" // the seed of a node that has not finished joining
)

type stored struct {
	Version int    `json:"version"`
	Seed    []byte `json:"seed"`
	Grant
}

// Load reads the identity in dir. The error is fs.ErrNotExist if there is none.
func Load(dir string) (*Identity, error) {
	path := filepath.Join(dir, identityFile)
	file, err := read(path)
	if err != nil {
		return nil, err
	}
	id := fromSeed(dir, file.Seed)
	if err := id.adopt(file.Grant); err != nil {
		return nil, damaged(path, err)
	}
	return id, nil
}

func read(path string) (stored, error) {
	var file stored
	text, err := os.ReadFile(path)
	if err != nil {
		return file, err
	}
	err = json.Unmarshal(text, &file)
	switch {
	case file.Version > fileVersion:
		return file, fmt.Errorf("%s has format %d, and this Weir reads up to %d: upgrade Weir", path, file.Version, fileVersion)
	case err != nil:
		return file, damaged(path, err)
	case len(file.Seed) != ed25519.SeedSize:
		return file, damaged(path, errors.New("it holds no key"))
	}
	return file, nil
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged (%w): restore it from a backup, or revoke this node and join again with an empty data folder", path, cause)
}

func write(path string, file stored, durable bool) error {
	file.Version = fileVersion
	text, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(text, '\n'), durable)
}

func (id *Identity) save(grant Grant, durable bool) error {
	return write(filepath.Join(id.dir, identityFile), stored{Seed: id.seed, Grant: grant}, durable)
}

func refuseOccupied(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, identityFile)); err == nil {
		return fmt.Errorf("%s already belongs to a node: use an empty data folder", dir)
	}
	return nil
}

// Apply makes keys for a node that is about to join, and keeps them in dir. Until Accept, the node has no certificate.
// A join that is cut short is tried again with the same keys, so the admin can tell the node from another that wants its name.
func Apply(dir string) (*Identity, error) {
	if err := refuseOccupied(dir); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, applicantFile)
	file, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		file.Seed = newSeed()
		err = write(path, file, true)
	}
	if err != nil {
		return nil, err
	}
	return fromSeed(dir, file.Seed), nil
}

// Accept completes Apply. It calls prepare before it saves the identity, so a folder with an identity has everything
// else that the node needs.
func (id *Identity) Accept(grant Grant, prepare func() error) error {
	if err := id.adopt(grant); err != nil {
		return err
	}
	if err := prepare(); err != nil {
		return err
	}
	if err := id.save(grant, true); err != nil {
		return err
	}
	return os.Remove(filepath.Join(id.dir, applicantFile))
}

// Restore makes a new admin from an authority's seed, and saves it in dir. It calls prepare first, as Accept does.
func Restore(dir, name string, overlay ed25519.PublicKey, authority []byte, prepare func(*Identity) error) (*Identity, error) {
	id, err := Apply(dir)
	if err != nil {
		return nil, err
	}
	id.overlay = overlay
	grant, err := id.grantBy(KeyOf(authority), Subject{Name: name, ID: NewID(), Admin: true, Key: id.Keys().Signing}, time.Now())
	if err != nil {
		return nil, err
	}
	return id, id.Accept(grant, func() error { return prepare(id) })
}
