package api

// Probe says where a region's round trip can be measured.
type Probe struct {
	// UDP is a host and port.
	UDP string `json:"udp,omitempty"`
	// HTTP is a URL.
	HTTP string `json:"http,omitempty"`
	// CertificateHashes pin the HTTP probe's certificate, as those of a [Relay] do.
	CertificateHashes []string `json:"certificateHashes,omitempty"`
}
