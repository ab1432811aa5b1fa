// Package webhook signs and verifies events as the Standard Webhooks specification says.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Tolerance is how far a timestamp may be from the receiver's clock.
const Tolerance = 5 * time.Minute

// The headers.
const (
	IDHeader        = "Webhook-Id"
	timestampHeader = "Webhook-Timestamp"
	signatureHeader = "Webhook-Signature"
)

// Key signs an app's events. It does not give away the API key that it comes from.
type Key []byte

// KeyOf derives the key of an API key.
func KeyOf(apiKey string) Key { return Key(apiKey).sum("culvert webhooks v1") }

// Secret is the key as Standard Webhooks libraries take it.
func (k Key) Secret() string { return "whsec_" + base64.StdEncoding.EncodeToString(k) }

func (k Key) sum(text string) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (k Key) signature(header http.Header, body []byte) string {
	return "v1," + base64.StdEncoding.EncodeToString(k.sum(header.Get(IDHeader)+"."+header.Get(timestampHeader)+"."+string(body)))
}

// Sign sets the three headers, with one signature for each key.
func Sign(now time.Time, header http.Header, id string, body []byte, keys []Key) {
	header.Set(IDHeader, id)
	header.Set(timestampHeader, strconv.FormatInt(now.Unix(), 10))
	var signatures []string
	for _, key := range keys {
		signatures = append(signatures, key.signature(header, body))
	}
	header.Set(signatureHeader, strings.Join(signatures, " "))
}

// Verify returns nil if the key has lately signed the body.
func (k Key) Verify(now time.Time, header http.Header, body []byte) error {
	expected := []byte(k.signature(header, body))
	if !slices.ContainsFunc(strings.Fields(header.Get(signatureHeader)), func(s string) bool { return hmac.Equal([]byte(s), expected) }) {
		return errors.New("the webhook's signature is wrong: check the API key, and pass the body unchanged")
	}
	if seconds, err := strconv.ParseInt(header.Get(timestampHeader), 10, 64); err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > Tolerance {
		return fmt.Errorf("the webhook's timestamp is over %v from now: it is a replay, or a clock is wrong", Tolerance)
	}
	return nil
}
