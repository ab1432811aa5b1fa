package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/util/wait"
)

const (
	// matchLength is over stallLimit, so that a new match cannot hide a stuck one.
	matchLength = 2 * time.Minute
	maxPeace    = 10 * time.Second
	maxAbsence  = time.Second
)

// A party's players, by what they do besides sending on every pipe.
const (
	roomHost = iota
	fileSender
	fileReceiver
	partySize
)

// party is players who share one match after another. Each is a process, which is ended at random and comes back.
type party struct {
	name, region string
	fleet        *fleet
	records      *os.File
	random       *mathrand.Rand
}

func playerName(party string, index int) string { return fmt.Sprint(party, index) }

// routes lists all that must keep flowing.
func (p party) routes() []route {
	routes := []route{{fileTraffic, playerName(p.name, fileSender), playerName(p.name, fileReceiver)}}
	for from := range partySize {
		for to := range partySize {
			if from == to {
				continue
			}
			sender, receiver := playerName(p.name, from), playerName(p.name, to)
			for _, name := range messagePipes {
				routes = append(routes, route{pipeTraffic(name), sender, receiver})
			}
			if from == roomHost || to == roomHost {
				routes = append(routes, route{roomTraffic, sender, receiver})
			}
		}
	}
	return routes
}

func (p party) playMatches(ctx context.Context) {
	for passing := true; passing && ctx.Err() == nil; {
		match := p.name + "-" + rand.Text()[:6]
		passing = p.fleet.t.Run(match, func(t *testing.T) { p.playMatch(ctx, t, match) })
	}
}

func (p party) playMatch(ctx context.Context, t *testing.T, match string) {
	ctx, cancel := context.WithTimeout(ctx, matchLength)
	defer cancel()
	log, dir := p.fleet.log, t.TempDir()
	log.add("matches", 1)
	var players [partySize]*e2e.Process
	for index := range players {
		players[index] = p.startPlayer(t, match, dir, index)
	}
	for wait.Sleep(ctx, upTo(p.random, maxPeace)) == nil {
		index := p.random.IntN(partySize)
		if player := players[index]; p.random.IntN(4) == 0 {
			log.note("%s quits", playerName(p.name, index))
			log.add("players that quit", 1)
			player.EndInput()
			player.ExpectSuccess()
		} else {
			log.note("%s is killed", playerName(p.name, index))
			log.add("players killed", 1)
			player.Signal(os.Kill) // which fails if it has crashed
			player.Wait()
		}
		_ = wait.Sleep(ctx, upTo(p.random, maxAbsence))
		players[index] = p.startPlayer(t, match, dir, index)
	}
	for _, player := range players {
		player.EndInput()
		player.ExpectSuccess()
	}
}

func (p party) startPlayer(t *testing.T, match, dir string, index int) *e2e.Process {
	f, overQUIC := p.fleet, p.random.IntN(2) == 0
	f.log.add(map[bool]string{true: "players started on QUIC", false: "players started on WebSocket"}[overQUIC], 1)
	role, err := json.Marshal(player{
		Party: p.name, Index: index, Match: match, Region: p.region, Dir: dir, Key: f.key, OverQUIC: overQUIC,
		Brokers: []string{f.steadyBroker.address, f.restlessBroker.address}, RoomRelays: f.roomAddresses(p.region),
	})
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	return e2e.Shell{Program: self, Stdout: p.records}.With(roleVariable+"="+string(role), "GOMAXPROCS=2").Start(t)
}
