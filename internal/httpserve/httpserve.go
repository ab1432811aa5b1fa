// Package httpserve runs an HTTP API that faces strangers.
package httpserve

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	shutdownTimeout = time.Second
	// maxHeaderBytes is twice the largest token.
	maxHeaderBytes = 16 << 10
)

// Run serves until ctx ends, and then returns nil. It closes the listener.
func Run(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       15 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		// Any stranger can cause these, by failing a handshake.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	defer func() { _ = server.Close() }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends whatever outlasts it
	<-served
	return nil
}
