package main

import "testing"

func TestDamagedMessageIsRefused(t *testing.T) {
	data := encodeMessage("a0/chat/X", 42)
	if series, number, err := decodeMessage(data); series != "a0/chat/X" || number != 42 || err != nil {
		t.Fatalf("decoded %q, %d, %v", series, number, err)
	}
	data[len(data)/2] ^= 1
	for _, damaged := range [][]byte{data, data[:2]} {
		if _, _, err := decodeMessage(damaged); err == nil {
			t.Errorf("%d damaged bytes passed", len(damaged))
		}
	}
}
