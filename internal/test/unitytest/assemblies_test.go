package unitytest

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type assembly struct {
	Name               string
	References         []string
	DefineConstraints  []string
	NoEngineReferences bool
}

// assemblyOf says which assembly a namespace is in. Those of System and of the engine need no reference.
var assemblyOf = map[string]string{
	"Culvert.GameServer": "Culvert.GameServer",
	"Culvert.Networking": "Culvert.Networking",
	"Unity.Netcode":      "Unity.Netcode.Runtime",
	"PurrNet":            "PurrNet.Runtime",
	"BlitzRelay.Ngo":     "BlitzRelay.Ngo",
}

// assemblies returns each assembly definition by its folder.
func assemblies(t *testing.T) map[string]assembly {
	t.Helper()
	assets, _ := list(t)
	found := map[string]assembly{}
	for name := range assets {
		if path.Ext(name) == ".asmdef" {
			var a assembly
			if err := json.Unmarshal([]byte(read(t, name)), &a); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			found[path.Dir(name)] = a
		}
	}
	return found
}

// The C# tests compile the components as one assembly, and so cannot notice a missing reference.
func TestScriptsUseOnlyWhatTheirAssembliesReferTo(t *testing.T) {
	assets, _ := list(t)
	byFolder := assemblies(t)
	using := regexp.MustCompile(`(?m)^using ([\w.]+);`)
	for name := range assets {
		if path.Ext(name) != ".cs" || strings.HasPrefix(name, "Samples~/") {
			continue
		}
		folder := path.Dir(name)
		for folder != "." && byFolder[folder].Name == "" {
			folder = path.Dir(folder)
		}
		a := byFolder[folder]
		if a.Name == "" || assets[folder+"/csc.rsp"] == nil {
			t.Errorf("%s is under no assembly definition with a csc.rsp", name)
		}
		for _, match := range using.FindAllStringSubmatch(read(t, name), -1) {
			needed := assemblyOf[match[1]]
			if (needed != "" && needed != a.Name && !slices.Contains(a.References, needed)) || (a.NoEngineReferences && strings.HasPrefix(match[1], "Unity")) {
				t.Errorf("%s uses %s, which %s does not refer to", name, match[1], a.Name)
			}
		}
	}
}

func TestNoPlayersBuildHasTheCodeThatHoldsAKey(t *testing.T) {
	serverOnly := []string{"UNITY_EDITOR || UNITY_SERVER || CULVERT_SERVER"}
	holdsKey := func(name string) bool { return name == "Culvert.GameServer" || name == "Culvert.Unity.Server" }
	for _, a := range assemblies(t) {
		if (holdsKey(a.Name) || slices.ContainsFunc(a.References, holdsKey)) && !slices.Equal(a.DefineConstraints, serverOnly) {
			t.Errorf("%s needs the constraint %q", a.Name, serverOnly)
		}
	}
}
