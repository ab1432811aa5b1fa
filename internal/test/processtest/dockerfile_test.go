package processtest

import (
	"os"
	"regexp"
	"testing"
)

// Docker's classic builder, which is all that many servers have, leaves these variables empty and refuses this syntax.
var needsBuildKit = regexp.MustCompile(
	`\b(BUILD|TARGET)(PLATFORM|OS|ARCH|VARIANT)\b|--(mount|link|chmod|network|security|parents|exclude|checksum)\b|<<|#\s*syntax\s*=`)

func TestDockerfileNeedsNoBuildKit(t *testing.T) {
	dockerfile, err := os.ReadFile("../../../Dockerfile")
	if err != nil {
		t.Fatal(err)
	}
	if found := needsBuildKit.FindAll(dockerfile, -1); found != nil {
		t.Errorf("only BuildKit has %q", found)
	}
}
