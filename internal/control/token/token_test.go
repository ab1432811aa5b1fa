package token

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

var (
	noon  = time.Unix(1_800_000_000, 0)
	lease = Lease{Since: noon, Grant: grant.Grant{
		ID: 1<<53 - 1, Match: grant.Match{App: "app", Name: "m/1", Instance: "i", Generation: 7},
		Pipe: "voice", Player: "Zoë", Permissions: pipe.Permissions{Receive: true, Direct: true}, BytesPerSecond: 9,
	}}
)

func newSigner() *Signer { return NewSigner([]ed25519.PrivateKey{GenerateKey()}) }

func verifierOf(s *Signer, ahead time.Duration) *Verifier {
	v := NewVerifier("run", "secret")
	v.Update(s.Keys(), ahead)
	return v
}

func sign(t testing.TB, s *Signer, now time.Time, run string) string {
	t.Helper()
	text, err := s.Sign(now, lease, run, now.Add(5*time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestTokenAndRenewalCarryTheGrant(t *testing.T) {
	s := newSigner()
	text := sign(t, s, noon, "run")
	pass, err := verifierOf(s, 0).Verify(noon, text)
	if err != nil || pass.Grant != lease.Grant {
		t.Fatalf("got %+v, %v", pass, err)
	}
	if _, err := verifierOf(s, 0).Verify(pass.ValidUntil, text); !errors.Is(err, pipe.ErrTokenExpired) {
		t.Errorf("once its use may be forgotten, the token gives %v", err)
	}
	rotated := NewRenewals("newer", "secret")
	if got, err := rotated.Open(noon.Add(RenewalLifetime-time.Second), pass.Renewal); err != nil || !reflect.DeepEqual(got, lease) {
		t.Errorf("renewal gave %+v, %v", got, err)
	}
	if _, err := rotated.Open(noon.Add(RenewalLifetime), pass.Renewal); !errors.Is(err, ErrRenewalExpired) {
		t.Errorf("after a day: %v", err)
	}
	if _, err := NewRenewals("other").Open(noon, pass.Renewal); !errors.Is(err, ErrRenewalInvalid) {
		t.Errorf("with another secret: %v", err)
	}
	if _, err := rotated.Open(noon, text); !errors.Is(err, ErrRenewalInvalid) {
		t.Errorf("a token as a renewal secret: %v", err)
	}
}

func TestRefusals(t *testing.T) {
	s := newSigner()
	parts := strings.Split(sign(t, s, noon, "run"), ".")
	body, _ := base64.RawURLEncoding.DecodeString(parts[1])
	promoted := base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(body), "false", "true", 1)))
	unsigned, _ := jwt.NewWithClaims(jwt.SigningMethodNone, newClaims(lease, "run", noon.Add(time.Hour))).
		SignedString(jwt.UnsafeAllowNoneSignatureType)
	renewal, _ := NewRenewals("secret").Seal(lease)
	for name, test := range map[string]struct {
		text   string
		reason pipe.Reason
		says   string
	}{
		"empty":            {"", pipe.ErrTokenInvalid, "malformed"},
		"huge":             {strings.Repeat("a", MaxSize+1), pipe.ErrTokenInvalid, "malformed"},
		"altered":          {parts[0] + "." + promoted + "." + parts[2], pipe.ErrTokenInvalid, "altered"},
		"stripped":         {parts[0] + "." + parts[1] + ".", pipe.ErrTokenInvalid, "unsigned"},
		"algorithm none":   {unsigned, pipe.ErrTokenInvalid, "unsigned"},
		"renewal secret":   {renewal, pipe.ErrTokenInvalid, "unsigned"},
		"foreign key":      {sign(t, newSigner(), noon, "run"), pipe.ErrTokenInvalid, "signing key"},
		"expired":          {sign(t, s, noon.Add(-time.Hour), "run"), pipe.ErrTokenExpired, "fresh ticket"},
		"other run":        {sign(t, s, noon, "other"), pipe.ErrWrongRelay, "restarted"},
		"other run, key":   {sign(t, newSigner(), noon, "other"), pipe.ErrWrongRelay, "restarted"},
		"issued in future": {sign(t, s, noon.Add(time.Minute), "run"), pipe.ErrClockSkew, "clock"},
	} {
		_, err := verifierOf(s, 0).Verify(noon, test.text)
		if !errors.Is(err, test.reason) || !strings.Contains(err.Error(), test.says) {
			t.Errorf("%s: got %v, want %s saying %q", name, err, test.reason, test.says)
		}
	}
}

func TestClockSkew(t *testing.T) {
	s := newSigner()
	for ahead, says := range map[time.Duration]string{
		25 * time.Second: "", -25 * time.Second: "",
		10 * time.Minute: "clock is 10m0s ahead", -10 * time.Minute: "clock is 10m0s behind",
		-time.Minute: "clock is 1m0s behind", // the token itself still looks fresh
	} {
		_, err := verifierOf(s, ahead).Verify(noon, sign(t, s, noon.Add(ahead), "run"))
		if says == "" && err != nil ||
			says != "" && (!errors.Is(err, pipe.ErrClockSkew) || !strings.Contains(err.Error(), says)) {
			t.Errorf("broker %v ahead: got %v, want %q", ahead, err, says)
		}
	}
}

func TestTheLargestGrantFits(t *testing.T) {
	s, name, long := newSigner(), strings.Repeat("<", pipe.MaxNameSize), lease
	long.Match = grant.Match{App: name, Name: name, Instance: rand.Text(), Generation: long.ID, StayInRegion: true}
	long.Pipe, long.Player, long.BytesPerSecond, long.Renewed = name, name, math.MaxInt32, true
	long.Role = pipe.Role{
		Hearing: pipe.HearEverything, Hidden: true, Metadata: strings.Repeat("\x00", pipe.MaxMetadataSize), Loudest: pipe.MaxLoudest, Director: true,
	}
	for _, effect := range []grant.Effect{grant.Kick, grant.Receive, grant.Send} {
		for _, in := range []string{"", name} {
			long.Rules.List = append(long.Rules.List, grant.Rule{Player: name, Pipe: in, Effect: effect, Allow: true, At: long.ID})
		}
	}
	long.Rules.List = append(long.Rules.List, grant.Rule{Player: name, Pipe: name, Effect: grant.Hear, Hearing: pipe.HearEverything, At: long.ID})
	text, _ := s.Sign(noon, long, "run", noon.Add(time.Minute))
	pass, err := verifierOf(s, 0).Verify(noon, text)
	if err != nil || pass.Grant != long.Grant || !pass.Rules.Equal(long.Rules) || len(text) > MaxSize-2*pipe.MaxNameSize {
		t.Fatalf("a token of %d bytes, which must leave room for a run's name, gave %+v, %v", len(text), pass, err)
	}
	if renewed, err := NewRenewals("secret").Open(noon, pass.Renewal); err != nil || renewed.Grant != long.Grant {
		t.Errorf("renewal gave %+v, %v", renewed, err)
	}
}

// Releases without roles accept only the first issuer.
func TestWhatNeedsRolesHasAnIssuerOfItsOwn(t *testing.T) {
	hidden, ruled := lease, lease
	hidden.Hidden, ruled.Rules.List = true, []grant.Rule{{Effect: grant.Hear, Hearing: pipe.HearListed}}
	for i, lease := range []Lease{lease, hidden, ruled} {
		token, _ := newSigner().Sign(noon, lease, "run", noon.Add(time.Minute))
		secret, _ := NewRenewals("secret").Seal(lease)
		for _, text := range []string{token, secret} {
			var c claims
			if _, _, err := jwt.NewParser().ParseUnverified(text, &c); err != nil || (c.Issuer == "culvert") != (i == 0) {
				t.Errorf("lease %d has the issuer %q, %v", i, c.Issuer, err)
			}
		}
	}
	later := newClaims(lease, renewalAudience, noon.Add(time.Hour))
	later.Issuer = "culvert/3"
	renewals := NewRenewals("secret")
	secret, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, later).SignedString(renewals.keys.Keys[0])
	if _, err := renewals.Open(noon, secret); !errors.Is(err, ErrRenewalInvalid) {
		t.Errorf("a later release's secret gave %v", err)
	}
}

func TestKeys(t *testing.T) {
	// The key and thumbprint of RFC 8037, appendix A.
	seed, _ := base64.RawURLEncoding.DecodeString("nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A")
	older, newer := ed25519.NewKeyFromSeed(seed), GenerateKey()
	if id := publicKey(older).ID; id != "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k" {
		t.Errorf("key id %s", id)
	}
	keys, err := ParseKeys(append(EncodeKey(newer), EncodeKey(older)...))
	if err != nil || len(keys) != 2 || !keys[0].Equal(newer) {
		t.Fatalf("got %d keys, %v", len(keys), err)
	}
	if _, err := verifierOf(NewSigner(keys), 0).Verify(noon, sign(t, NewSigner(keys[1:]), noon, "run")); err != nil {
		t.Errorf("the older key: %v", err)
	}
	for _, text := range []string{"", "hello", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"} {
		if _, err := ParseKeys([]byte(text)); err == nil {
			t.Errorf("%q parsed as a key", text)
		}
	}
}

func FuzzVerify(f *testing.F) {
	s := NewSigner([]ed25519.PrivateKey{ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))})
	f.Add(sign(f, s, noon, "run"))
	f.Add("e30.bnVsbA.")
	v := verifierOf(s, 0)
	f.Fuzz(func(t *testing.T, text string) {
		pass, err := v.Verify(noon, text)
		if _, named := errors.AsType[*pipe.Error](err); !named && pass.Grant != lease.Grant {
			t.Errorf("got %+v, %v", pass, err)
		}
	})
}

func BenchmarkSign(b *testing.B) {
	s := newSigner()
	b.ReportAllocs()
	for b.Loop() {
		sign(b, s, noon, "run")
	}
}

func BenchmarkVerify(b *testing.B) {
	s := newSigner()
	verifier, text := verifierOf(s, 0), sign(b, s, noon, "run")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := verifier.Verify(noon, text); err != nil {
			b.Fatal(err)
		}
	}
}
