package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/internal/web/monitor"
)

// server is a broker, a relay or a pair of them, with its ports bound.
type server interface {
	Run(context.Context) error
	Close() error
	Monitor() http.Handler
}

// service is a server as a process runs it.
type service struct {
	server server
	// started is printed at once, and whenReady once ready is closed. A nil ready counts as closed.
	started, whenReady string
	ready              <-chan struct{}
	// showsSecrets lets those two hold secrets.
	showsSecrets bool
	// reload, if set, reads the secrets again and puts all or none of them in force.
	reload func() error
	// drain, if set, is what the first signal does in place of stopping the server.
	drain func()
}

// run serves until the server stops. signalled ends at the first SIGTERM or Ctrl-C.
func (s service) run(signalled context.Context, flags *serverFlags) error {
	log := flags.logger()
	warnOfWeakSecrets(log)
	ctx, stop := context.WithCancel(context.WithoutCancel(signalled))
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	if flags.metricsAddr != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", flags.metricsAddr)
		if err != nil {
			return errors.Join(fmt.Errorf("bind --metrics-addr, which takes HOST:PORT: %w", err), s.server.Close())
		}
		s.started += row("Metrics", "http://"+listener.Addr().String()+"/metrics")
		handler := monitor.Join(s.server.Monitor(), output.monitor())
		group.Go(func() error { return httpserve.Run(ctx, listener, handler, httpserve.Config{Logger: log}) })
	}

	// Signals are caught before anything is announced, so whoever waits for that may send them.
	stops, hangUps := make(chan os.Signal, 2), make(chan os.Signal, 1)
	if s.drain != nil {
		signal.Notify(stops, stopSignals...)
	}
	if s.reload != nil {
		signal.Notify(hangUps, syscall.SIGHUP)
	}
	defer signal.Stop(hangUps)
	group.Go(func() error {
		defer stop()
		defer signal.Stop(stops) // one more kills the process
		s.awaitStop(ctx, signalled, stops, log)
		return nil
	})
	group.Go(func() error { s.reloadOn(ctx, hangUps, log); return nil })

	s.announce(s.started)
	group.Go(func() error {
		defer stop()
		return s.server.Run(ctx)
	})
	s.announceReady(ctx)
	return group.Wait()
}

func (s service) announceReady(ctx context.Context) {
	if s.ready != nil {
		select {
		case <-s.ready:
		case <-ctx.Done():
			return
		}
	}
	s.announce(s.whenReady + readyLine)
}

// announce prints at every log level, and in one write, so that no log line lands inside the text.
func (s service) announce(text string) {
	if !s.showsSecrets {
		text = settings.Secrets.Hide(text)
	}
	fmt.Fprint(output.stdout, text)
}

// awaitStop returns when the server should stop. stops gets every signal, the one that ends signalled included.
func (s service) awaitStop(ctx, signalled context.Context, stops <-chan os.Signal, log *slog.Logger) {
	select {
	case <-signalled.Done():
	case <-ctx.Done():
		return
	}
	if s.drain == nil {
		return
	}
	log.Info("draining: a second signal stops the server at once")
	s.drain()
	for range 2 {
		select {
		case <-stops:
		case <-ctx.Done():
		}
	}
}

func (s service) reloadOn(ctx context.Context, hangUps <-chan os.Signal, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangUps:
		}
		if err := s.reload(); err != nil {
			log.Error("secrets not reloaded: the old ones stay in force", "error", err)
		} else {
			log.Info("secrets reloaded")
		}
		warnOfWeakSecrets(log)
	}
}

func warnOfWeakSecrets(log *slog.Logger) {
	for _, warning := range settings.WeakSecrets() {
		log.Warn(warning)
	}
}
