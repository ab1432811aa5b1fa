package netaddr

import (
	"fmt"
	"net"
	"testing"
)

func TestBestAddress(t *testing.T) {
	for want, have := range map[string][]string{
		"[]":                                {"127.0.0.1", "::1", "fe80::1", "169.254.0.7"},
		"[10.0.0.5 172.17.0.1 2001:db8::1]": {"127.0.0.1", "2001:db8::1", "10.0.0.5", "172.17.0.1"},
		"[203.0.113.9 10.0.0.5]":            {"10.0.0.5", "203.0.113.9"},
		"[2001:db8::1 fd00::1]":             {"fd00::1", "2001:db8::1"},
	} {
		var addresses []net.Addr
		for _, ip := range have {
			addresses = append(addresses, &net.IPNet{IP: net.ParseIP(ip), Mask: net.CIDRMask(120, 128)})
		}
		if got := bestFirst(addresses); fmt.Sprint(got) != want {
			t.Errorf("of %v: got %v, want %s", have, got, want)
		}
	}
}

func TestParse(t *testing.T) {
	for host, want := range map[string]string{
		"[::1]": "::1", "eu-1.example.com": "eu-1.example.com", "0.0.0.0": "", "::": "", "host:7772": "", "wss://host": "",
	} {
		if got, err := ParseHost(host); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", host, got, err)
		}
	}
}
