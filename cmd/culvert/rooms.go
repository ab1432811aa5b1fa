package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/relay"
)

// roomFlags set up the rooms of relay, serve and dev. Those that Blitz Relay has keep its names and defaults.
type roomFlags struct {
	given   relay.RoomConfig
	webPort string
}

// The values of --web-port that are not numbers.
const (
	webPortOff  = "off"
	webPortSame = "same"
)

func (f *roomFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.given.DisableHTTP, "disable-http", false, "serve no room API, /health included")
	flags.StringVar(&f.given.CORSFile, "cors", "",
		"JSON `FILE` of the room API's allowedOrigins, allowedMethods, allowedHeaders and allowCredentials (default any origin)")
	flags.StringVar(&f.given.ClientDetails, "client-details", "",
		"`LEVEL` of detail on clients in the room API: Ids, IpAddresses or IpEndpoints (default BLITZ_RELAY_CLIENT_DETAILS, or Ids)")
	flags.StringVar(&f.given.PublicWebURL, "public-web-url", "", "https:// `URL` at which a TLS proxy serves --web-port")
	f.registerLimits(flags)
}

func (f *roomFlags) registerPorts(flags *pflag.FlagSet) {
	flags.IntVarP(&f.given.Port, "port", "p", relay.DefaultRoomPort, "UDP `PORT` for rooms; 0 picks a free one")
	flags.IntVar(&f.given.HTTPPort, "http-port", relay.DefaultRoomHTTPPort,
		"TCP `PORT` of the room API; 0 picks a free one")
}

func (f *roomFlags) registerDrainTimeout(flags *pflag.FlagSet) {
	flags.DurationVar(&f.given.DrainTimeout, "room-drain-timeout", time.Hour, "how long a server that is stopping waits for the rooms in use")
}

// registerWebPort takes a default, since a stand-in for Blitz Relay must open no port that the original does not.
func (f *roomFlags) registerWebPort(flags *pflag.FlagSet, byDefault string) {
	flags.StringVar(&f.webPort, "web-port", byDefault,
		"TCP `PORT` of rooms for browsers; \"same\" is --port's number, 0 picks a free one, \"off\" opens none")
}

func (f *roomFlags) parseWebPort() (on bool, port int, err error) {
	switch f.webPort {
	case webPortOff:
		return false, 0, nil
	case webPortSame:
		return true, f.given.Port, nil
	}
	if port, err = strconv.Atoi(f.webPort); err != nil {
		return false, 0, fmt.Errorf("--web-port %q is not a port: give a number, %q or %q", f.webPort, webPortSame, webPortOff)
	}
	return true, port, nil
}

func (f *roomFlags) registerLimits(flags *pflag.FlagSet) {
	f.given.Limits = relay.DefaultRoomLimits()
	limits := &f.given.Limits
	number := func(limit *int, name, usage string) { flags.IntVar(limit, name, *limit, usage) }
	number(&limits.MaxConnections, "room-max-connections", "most connections to all rooms together; the default is lower where memory is short")
	number(&limits.MaxRooms, "max-rooms", "most rooms")
	number(&limits.MaxFailedJoins, "room-max-failed-joins", "refused room requests that close a connection")
	number(&limits.MaxMessageSize, "room-max-message-size", "`BYTES` in the longest reliable room message")
	number(&limits.MaxMetadataSize, "room-max-metadata-size", "most `BYTES` of keys and values in a room's metadata")
	number(&limits.ClientBytesPerSecond, "room-client-bytes-per-second",
		"most unreliable and sequenced `BYTES` a second from a room's client")
	number(&limits.DropBacklog, "room-drop-backlog", "waiting `PACKETS` at which a room member's unreliable data is dropped")
	number(&limits.CloseBacklog, "room-close-backlog", "waiting `PACKETS` past which a room's client is closed")
	number(&limits.MaxPipePlayers, "room-max-pipe-players", "most players that one room gives tickets to")
	number(&limits.MaxPipes, "room-max-pipes", "most pipes that one room gives tickets for")
	flags.DurationVar(&limits.Timeout, "room-timeout", limits.Timeout, "how long a room connection may be silent")
	flags.DurationVar(&limits.RoleTimeout, "room-role-timeout", limits.RoleTimeout, "how long a connection may be in no room")
	flags.BoolVar(&limits.AllowDirect, "room-allow-direct", false, "let a room's tickets reveal players' addresses")
}

// config leaves out the secrets that are not set.
func (f *roomFlags) config() (*relay.RoomConfig, error) {
	config := f.given
	config.ClientDetails = cmp.Or(config.ClientDetails, settings.ClientDetails())
	var err error
	if config.Web, config.WebPort, err = f.parseWebPort(); err != nil {
		return nil, err
	}
	if config.ConnectionKey, err = settings.ExactSecret(settings.ConnectionKeyVariable); err != nil {
		return nil, err
	}
	config.AdminToken, err = settings.Secret(settings.AdminTokenVariable)
	return &config, err
}

// ifKeySet turns rooms off when they have no connection key.
func ifKeySet(rooms *relay.RoomConfig) *relay.RoomConfig {
	if rooms.ConnectionKey == "" {
		return nil
	}
	return rooms
}

func adminTokenNeed(rooms *relay.RoomConfig) need {
	return need{rooms == nil || rooms.DisableHTTP || rooms.AdminToken != "", needAdminToken}
}
