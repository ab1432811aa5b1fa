package token

import "testing"

func TestADamagedKeyIsNotSkipped(t *testing.T) {
	first, second := EncodeKey(GenerateKey()), EncodeKey(GenerateKey())
	first[40] = '!'
	if keys, err := ParseKeys(append(first, second...)); err == nil {
		t.Errorf("got %d keys, so the second would sign", len(keys))
	}
}
