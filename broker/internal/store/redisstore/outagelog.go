package redisstore

import (
	"log/slog"
	"sync"
	"time"
)

const reminderInterval = time.Minute

// outageLog tells of failures once a minute, however they are mixed with successes.
type outageLog struct {
	log *slog.Logger

	mu       sync.Mutex
	last     time.Time
	lastCure string
	unlogged int
	failing  bool // as far as the log says
}

func (o *outageLog) failed(f *Failure) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unlogged++
	if newCure := f.Cure != "" && f.Cure != o.lastCure; newCure {
		o.lastCure = f.Cure
	} else if time.Since(o.last) < reminderInterval {
		return
	}
	o.log.Warn("redis is failing", "error", f, "failures", o.unlogged)
	o.last, o.unlogged, o.failing = time.Now(), 0, true
}

func (o *outageLog) succeeded() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failing {
		o.failing = false
		o.log.Info("redis answers again")
	}
}
