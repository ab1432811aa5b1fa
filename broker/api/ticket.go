// Package api holds the requests and replies of the broker's HTTP API, as plain types.
package api

import "time"

// Ticket is what a player is handed: a single-use token for one pipe, and where to use it.
type Ticket struct {
	App    string `json:"app"`
	Match  string `json:"match"`
	Pipe   string `json:"pipe"`
	Player string `json:"player"`
	Token  string `json:"token"`
	// Signature is set only by room.SignTicket, on a room's ticket that another program is to spend.
	Signature string `json:"signature,omitempty"`
	// ExpiresAt is the deadline for joining. A membership outlives it.
	ExpiresAt time.Time `json:"expiresAt"`
	// Broker is the URL at which the grant is renewed.
	Broker string `json:"broker"`
	// BrokerPin is the hash of the broker's key, when the broker has no certificate that an authority signed.
	BrokerPin string `json:"brokerPin,omitempty"`
	Relay     Relay  `json:"relay"`
}

// Relay says how to reach and recognise one run of one relay, or the owner of a hosted pipe.
type Relay struct {
	ID string `json:"id"`
	// Run is new each time the relay starts. A token works on one run only.
	Run    string `json:"run"`
	Region string `json:"region"`
	// CertificateHashes are SHA-256 hashes of DER certificates, in hex, of which the relay must show one.
	// With none, its certificate is checked against the client's authorities.
	CertificateHashes []string `json:"certificateHashes"`
	// Endpoints may name transports that a client lacks, which it skips.
	Endpoints []Endpoint `json:"endpoints"`
}

// Endpoint is one way to reach a relay.
type Endpoint struct {
	Transport string `json:"transport"`
	URL       string `json:"url"`
	// Proxied says that the certificate at the URL is checked against the client's authorities, and not against the
	// relay's hashes. A TLS proxy answers there, or a relay whose domain is about to get its first certificate.
	Proxied bool `json:"proxied,omitempty"`
	// Preferred marks the best way in for a client that can send sealed datagrams.
	Preferred bool `json:"preferred,omitempty"`
}
