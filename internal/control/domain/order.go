package domain

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

// order uses the challenge that needs no port but 443.
func (m *Manager) order(ctx context.Context) ([]byte, error) {
	sockets := &http.Transport{Proxy: http.ProxyFromEnvironment}
	defer sockets.CloseIdleConnections()
	client := acmez.Client{
		Client: &acme.Client{
			Directory: m.directory, UserAgent: "culvert", HTTPClient: &http.Client{Transport: sockets, Timeout: 30 * time.Second},
			Logger: slog.New(slog.DiscardHandler), // its errors are returned too
		},
		ChallengeSolvers: map[string]acmez.Solver{acme.ChallengeTypeTLSALPN01: solver{m}},
	}
	account, err := client.NewAccount(ctx, acme.Account{PrivateKey: m.accountKey, TermsOfServiceAgreed: true}) // or finds the key's
	if err != nil {
		return nil, err
	}
	certificates, err := client.ObtainCertificateForSANs(ctx, account, m.key, []string{m.name})
	if err != nil || len(certificates) == 0 {
		return nil, err
	}
	return certificates[0].ChainPEM, nil
}

// solver leaves the answer where any broker finds it.
type solver struct{ *Manager }

func (s solver) Present(ctx context.Context, challenge acme.Challenge) error {
	return s.save(ctx, s.name+".challenge", challenge.KeyAuthorization)
}

func (s solver) CleanUp(ctx context.Context, _ acme.Challenge) error {
	return s.save(context.WithoutCancel(ctx), s.name+".challenge", "")
}

func (m *Manager) cure(err error) string {
	problem, refused := errors.AsType[acme.Problem](err)
	switch {
	case !refused, problem.Type == acme.ProblemTypeServerInternal:
		return "the authority at " + m.directory + " is down or cannot be reached: check --acme-directory, and that this machine may connect out"
	case problem.Type == acme.ProblemTypeDNS:
		return "the authority cannot look the domain up: give it an A or AAAA record with this server's address"
	case problem.Type == acme.ProblemTypeConnection:
		return "the authority cannot connect to TCP port 443 of the domain: open that port, and check that every A and AAAA record is this server's"
	case problem.Type == acme.ProblemTypeTLS, problem.Type == acme.ProblemTypeUnauthorized:
		return "this server does not answer at TCP port 443 of the domain: open that port, and point the domain here with no proxy that ends TLS between"
	case problem.Type == acme.ProblemTypeRateLimited:
		return "the authority's rate limit is reached: keep --data-dir across restarts, and wait"
	}
	// Not every authority gives a missing record its own type of problem.
	return "the authority refuses it: see the error, and check that the domain has an A or AAAA record with this server's address"
}
