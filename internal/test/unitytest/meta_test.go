package unitytest

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write missing .meta files, and remove orphaned ones")

const (
	root = "../../../sdk/unity"
	cure = `run "go test ./internal/test/unitytest -update"`
)

var guidLine = regexp.MustCompile(`(?m)^guid: ([0-9a-f]{32})\r?$`)

// list returns every file and folder that Unity imports, and the .meta files. It imports a sample's when it copies it.
func list(t *testing.T) (assets map[string]fs.DirEntry, metas []string) {
	t.Helper()
	assets = map[string]fs.DirEntry{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case strings.HasSuffix(name, ".meta"):
			metas = append(metas, name)
		case !strings.HasSuffix(name, "~") && !strings.HasPrefix(path.Base(name), "."):
			assets[name] = entry
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return assets, metas
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// newMeta derives the GUID from the path, so that two branches agree on it. Projects refer to scripts by GUID, so a
// .meta is never rewritten, and moves with its file.
func newMeta(name string, folder bool) string {
	importer := map[string]string{".cs": "MonoImporter", ".asmdef": "AssemblyDefinitionImporter", ".md": "TextScriptImporter"}[path.Ext(name)]
	fields := ""
	switch {
	case folder:
		importer = "folderAsset: yes\nDefaultImporter"
	case name == "package.json":
		importer = "PackageManifestImporter"
	case importer == "MonoImporter":
		fields = "  serializedVersion: 2\n  defaultReferences: []\n  executionOrder: 0\n  icon: {instanceID: 0}\n"
	case importer == "":
		importer = "DefaultImporter"
	}
	hash := sha256.Sum256([]byte("culvert/" + name))
	return fmt.Sprintf("fileFormatVersion: 2\nguid: %x\n%s:\n  externalObjects: {}\n%s  userData:\n  assetBundleName:\n  assetBundleVariant:\n",
		hash[:16], importer, fields)
}

// Unity ignores a package's file that has no .meta, and warns of a .meta that has no file.
func TestEveryAssetHasItsMeta(t *testing.T) {
	mend := func(problem string, fix func() error) {
		if !*update {
			t.Errorf("%s: %s", problem, cure)
		} else if err := fix(); err != nil {
			t.Error(err)
		}
	}
	assets, metas := list(t)
	for _, meta := range metas {
		name := strings.TrimSuffix(meta, ".meta")
		if assets[name] == nil {
			mend(meta+" has no file", func() error { return os.Remove(filepath.Join(root, meta)) })
		}
		delete(assets, name)
	}
	for name, entry := range assets {
		mend(name+" has no .meta", func() error {
			return os.WriteFile(filepath.Join(root, name+".meta"), []byte(newMeta(name, entry.IsDir())), 0o600)
		})
	}
}

func TestGUIDsAreUniqueAndScenesFindTheirScripts(t *testing.T) {
	assets, metas := list(t)
	owners := map[string]string{}
	for _, meta := range metas {
		match := guidLine.FindStringSubmatch(read(t, meta))
		if match == nil {
			t.Fatalf("%s has no GUID", meta)
		}
		if other, taken := owners[match[1]]; taken {
			t.Errorf("%s has the GUID of %s", meta, other)
		}
		owners[match[1]] = meta
	}
	script := regexp.MustCompile(`m_Script: .*guid: (\w+)`)
	for name := range assets {
		if path.Ext(name) != ".unity" {
			continue
		}
		for _, match := range script.FindAllStringSubmatch(read(t, name), -1) {
			if !strings.HasSuffix(owners[match[1]], ".cs.meta") {
				t.Errorf("%s refers to %s, which is no script", name, match[1])
			}
		}
	}
}
