package connector_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectortest"
)

func TestEveryFolderAboveANewFileIsSynced(t *testing.T) {
	files, err := connector.AllowedFiles([]string{t.TempDir()})
	connectortest.Must(t, err)
	defer files.Close()
	connectortest.Must(t, files.MakeFolder("a/b"))
	var synced []string
	files.SyncFolders("a/b", func(folder *os.File) error {
		synced = append(synced, filepath.Clean(folder.Name()))
		return nil
	})
	if want := []string{files.Real("a/b"), files.Real("a"), files.Real(".")}; !slices.Equal(synced, want) {
		t.Errorf("synced %v, want %v", synced, want)
	}
}
