package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	healthTimeout = 3 * time.Second
	maxHealthText = 200
)

func healthCommand() *cobra.Command {
	var url string
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Ask a server whether it is healthy",
		Long: `Exit with 0 if a URL answers 200 within 3 s, and otherwise with 1 and the reason.
It is for a container's health check, in an image that has no curl.`,
		Example: `  culvert relay --metrics-addr 127.0.0.1:7779 ...
  culvert health --url http://127.0.0.1:7779/health`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := require(need{url != "", "--url URL (http://, the server's --metrics-addr, then /health)"}); err != nil {
				return err
			}
			return checkHealth(cmd.Context(), strings.TrimRight(url, "/"))
		},
	}
	cmd.Flags().StringVar(&url, "url", "", "`URL` of a server's /health (required)")
	return cmd
}

func checkHealth(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return fmt.Errorf("--url: %w", err)
	}
	// A bare transport uses no proxy and follows no redirect, so the answer is this server's.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("ask %s: %w", request.URL.Redacted(), err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxHealthText)) // the status is enough
	return fmt.Errorf("%s answered %s: %s", request.URL.Redacted(), response.Status, strings.TrimSpace(string(text)))
}
