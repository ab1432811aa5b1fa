package token

import (
	"bytes"
	"strings"
	"testing"
)

func TestADamagedKeyIsNotSkipped(t *testing.T) {
	first, second := EncodeKey(GenerateKey()), EncodeKey(GenerateKey())
	first[40] = '!'
	if keys, err := ParseKeys(append(first, second...)); err == nil {
		t.Errorf("got %d keys, so the second would sign", len(keys))
	}
}

// A new key would change the broker's pin.
func TestAKeyPastedFromJSONIsNotToBeReplaced(t *testing.T) {
	_, err := ParseKeys(bytes.ReplaceAll(EncodeKey(GenerateKey()), []byte("\n"), []byte(`\n`)))
	if err == nil || !strings.Contains(err.Error(), `\n`) || strings.Contains(err.Error(), "keygen") {
		t.Errorf("got %v", err)
	}
}
