package processtest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

func TestGamesLinkNoServerCode(t *testing.T) {
	t.Parallel()
	const shared = e2e.Module + "/broker/api"
	output, err := exec.Command("go", "list", "-deps", e2e.Module+"/sdk", e2e.Module+"/sdk/gameserver").Output()
	imports := strings.Fields(string(output))
	if err != nil || !slices.Contains(imports, shared) {
		t.Fatalf("go list failed (%v), or lacks %s", err, shared)
	}
	banned := []string{e2e.Module + "/broker", e2e.Module + "/relay", "github.com/redis", "github.com/prometheus"}
	for _, path := range imports {
		for _, root := range banned {
			if path != shared && strings.HasPrefix(path+"/", root+"/") {
				t.Errorf("the SDK imports %s", path)
			}
		}
	}
}
