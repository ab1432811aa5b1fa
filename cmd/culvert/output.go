package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/culvert/culvert/cmd/culvert/internal/logqueue"
	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/internal/web/monitor"
)

// flushTimeout is how long a server that has stopped waits for its last lines to be read.
const flushTimeout = 2 * time.Second

// output is where the process prints. It is set before a command runs.
var output = streams{stdout: os.Stdout, stderr: os.Stderr}

type streams struct {
	stdout, stderr io.Writer
	queues         []*logqueue.Queue
}

// queuedStreams are for servers. Other commands are run for their output, so they wait for its reader and end with it.
func queuedStreams() streams {
	signal.Ignore(syscall.SIGPIPE)
	stdout, stderr := logqueue.New(os.Stdout), logqueue.New(os.Stderr)
	log.SetOutput(settings.Secrets.Writer(stderr)) // libraries write there
	return streams{stdout, stderr, []*logqueue.Queue{stdout, stderr}}
}

func (s streams) flush() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	for _, queue := range s.queues {
		queue.Close(ctx)
	}
}

var logDropsMetric = prometheus.NewDesc("culvert_log_drops_total", "Log lines discarded.", []string{"reason"}, nil)

func (s streams) monitor() http.Handler {
	collect := func(metrics chan<- prometheus.Metric) {
		var overflowed, failed uint64
		for _, queue := range s.queues {
			overflowed, failed = overflowed+queue.Overflowed.Load(), failed+queue.Failed.Load()
		}
		metrics <- prometheus.MustNewConstMetric(logDropsMetric, prometheus.CounterValue, float64(overflowed), "queue_full")
		metrics <- prometheus.MustNewConstMetric(logDropsMetric, prometheus.CounterValue, float64(failed), "write_failed")
	}
	return monitor.New(monitor.Subject{
		Metrics: []prometheus.Collector{prometheus.CollectorFunc(collect)},
		Health:  func(context.Context) error { return nil }, // a server without its log still serves
	})
}
