package trust

import (
	"crypto/sha256"
	"crypto/tls"
	"time"

	"github.com/culvert/culvert/pipe"
)

// Peer is a player's identity for one direct connection. The relay carries its hash to the other player.
type Peer struct {
	Hash        [sha256.Size]byte
	certificate tls.Certificate
}

// NewPeer makes a new identity.
func NewPeer() (Peer, error) {
	certificate, err := newShortLived(time.Now())
	if err != nil {
		return Peer{}, err
	}
	return Peer{Hash: sha256.Sum256(certificate.Leaf.Raw), certificate: *certificate}, nil
}

// Config shows this identity and accepts only the other, whichever end dials.
func (p Peer) Config(other [sha256.Size]byte) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{p.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // the pin takes the place of the chain check
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || sha256.Sum256(state.PeerCertificates[0].Raw) != other {
				return pipe.ErrPinMismatch.Errorf("the other end's certificate is not the one that came through the relay")
			}
			return nil
		},
	}
}
