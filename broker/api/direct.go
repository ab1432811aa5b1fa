package api

// Admission tells the owner of a direct pipe whom a one-time token stands for. The observer gets the same token in
// a [Ticket].
type Admission struct {
	Token string `json:"token"`
	Member
	// TTLSeconds is how long the token can wait to be used. Zero means [DefaultTTL].
	TTLSeconds int `json:"ttlSeconds,omitempty"`
}
