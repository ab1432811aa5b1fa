package transport

// Domain has a server get a certificate by ACME, and renew it. Using one accepts the authority's terms of service.
type Domain struct {
	// Name must lead to the server, and its TCP port 443 to the port that players use. Empty means no ACME.
	Name string
	// Directory is the authority's URL. Empty means Let's Encrypt's.
	Directory string
	// DataDir keeps the certificate across restarts. Brokers that have Redis share theirs there instead.
	DataDir string
}
