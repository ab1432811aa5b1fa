package systemtest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/room"
)

const (
	usRoomRelayIP = "192.0.2.40"
	// nextReport is long enough for a relay's news to reach the broker.
	nextReport = heartbeat.Interval + 100*time.Millisecond
)

// roomFleet is a broker with a relay in eu and one in us. The world's relay is the one in eu.
type roomFleet struct {
	*world
	killBroker func()
}

func inRoomFleet(t *testing.T, test func(f *roomFleet)) {
	t.Helper()
	emptyWorld(t, func(w *world) {
		f := &roomFleet{world: w}
		f.startEmptyBroker()
		us := w.relayConfig()
		us.Bind, us.Region, us.Rooms, us.Network = usRoomRelayIP, "us", roomConfig(), w.net.Host(usRoomRelayIP)
		us.Transports = nil
		w.startRelay(us)
		w.startRoomRelay()
		time.Sleep(5 * time.Second) // until the broker's silence about a code means something
		test(f)
	})
}

func (f *roomFleet) startEmptyBroker() {
	b, err := broker.New(f.brokerConfig(brokerIP))
	f.must(err)
	f.killBroker, f.brokerPin = f.startProcess(brokerIP, b.Run), b.Pin()
	f.game = f.gameServer(brokerIP, apiKey)
}

func (f *roomFleet) hostAt(ip string) *occupant {
	f.Helper()
	p := f.player("host", "")
	config := p.roomConfig()
	config.Address = fmt.Sprint(ip, ":", relay.DefaultRoomPort)
	return p.occupy(room.Host(f.Context(), config, 4))
}

func (f *roomFleet) listedHostAt(ip string) *occupant {
	f.Helper()
	host := f.hostAt(ip)
	f.must(host.List(f.Context(), "Friday", map[string]string{"mode": "ctf"}))
	return host
}

func (p *player) findRoom(code string) (room.Config, error) {
	directory := room.Directory{BrokerURL: brokerURL(brokerIP), BrokerPin: p.w.brokerPin}
	return directory.Find(p.w.Context(), room.Config{Key: connectionKey, Network: p.host}, code)
}

func (f *roomFleet) wantLookup(code string, want error) {
	f.Helper()
	_, err := f.player("seeker", "").findRoom(code)
	f.wantErr(err, want)
}

func (f *roomFleet) wantListed(region string, codes ...string) (rooms []api.ListedRoom) {
	f.Helper()
	var got []string
	for listed, err := range f.game.Rooms(f.Context(), region) {
		f.must(err)
		rooms, got = append(rooms, listed), append(got, listed.Code)
	}
	if want := slices.Sorted(slices.Values(codes)); !slices.Equal(got, want) {
		f.Fatalf("listed in %q: %v, want %v", region, got, want)
	}
	return rooms
}

func (f *roomFleet) persistentRoom(public bool) string {
	f.Helper()
	var created struct{ Code string }
	f.must(f.roomAPI().Do(f.Context(), http.MethodPost, "/rooms", adminToken, map[string]bool{"isPublic": public}, &created))
	return created.Code
}

func TestDirectoryFindsANewRoomAtOnce(t *testing.T) {
	t.Parallel()
	inRoomFleet(t, func(f *roomFleet) {
		for _, ip := range []string{relayIP, usRoomRelayIP} {
			host, guest := f.hostAt(ip), f.player("guest", "")
			config, err := guest.findRoom(strings.ToLower(host.Code()))
			f.must(err)
			if want := fmt.Sprint("http://", ip, ":", relay.DefaultRoomHTTPPort); config.APIURL != want {
				f.Errorf("the room API is at %q, want %q", config.APIURL, want)
			}
			guest.occupy(room.Join(f.Context(), config, host.Code()))
			host.expect(room.EventConnected, 1)
			f.must(host.Close())
			time.Sleep(nextReport)
			f.wantLookup(host.Code(), api.ErrUnknownRoom)
		}
		f.wantLookup("no/code", api.ErrUnknownRoom)
	})
}

func TestDirectoryListsWhatIsListed(t *testing.T) {
	t.Parallel()
	inRoomFleet(t, func(f *roomFleet) {
		public, host := f.persistentRoom(true), f.listedHostAt(usRoomRelayIP)
		f.persistentRoom(false)
		f.hostAt(relayIP)
		guest := f.player("guest", "")
		config, err := guest.findRoom(host.Code())
		f.must(err)
		client := guest.occupy(room.Join(f.Context(), config, host.Code()))
		time.Sleep(nextReport)
		f.wantListed("", public, host.Code())
		f.wantListed("eu", public)
		got := f.wantListed("US", host.Code())[0]
		if got.DisplayName != "Friday" || got.Metadata["mode"] != "ctf" || got.ConnectedClientCount != 1 ||
			got.MaximumClients != 4 || got.Relay.Region != "us" {
			f.Errorf("listed as %+v", got)
		}

		f.must(client.Close())
		time.Sleep(10 * time.Minute) // reminders keep a room that does not change
		if got := f.wantListed("us", host.Code())[0]; got.ConnectedClientCount != 0 {
			f.Errorf("an empty room has %d clients", got.ConnectedClientCount)
		}
		f.must(host.Unlist(f.Context()))
		time.Sleep(nextReport)
		f.wantListed("", public)
		f.wantLookup(host.Code(), nil)
	})
}

func TestDirectoryPages(t *testing.T) {
	t.Parallel()
	inRoomFleet(t, func(f *roomFleet) {
		var codes []string
		for range 120 {
			codes = append(codes, f.persistentRoom(true))
		}
		time.Sleep(nextReport)
		f.wantListed("", codes...)

		slices.Sort(codes)
		caller := f.caller(brokerURL(brokerIP), f.brokerPin)
		get := func(query, key string) (page api.RoomList, err error) {
			err = caller.Do(f.Context(), http.MethodGet, "/v1/rooms?"+query, key, nil, &page)
			return page, err
		}
		for after, next := range map[int]string{116: codes[118], 117: ""} {
			page, err := get("limit=2&after="+codes[after], apiKey)
			if f.must(err); len(page.Rooms) != 2 || page.Rooms[0].Code != codes[after+1] || page.Next != next {
				f.Errorf("after room %d: %+v", after, page)
			}
		}
		for _, query := range []string{"limit=0", "limit=101", "limit=x", "after=x"} {
			_, err := get(query, apiKey)
			f.wantErr(err, api.ErrInvalidRequest)
		}
		_, err := get("", "")
		f.wantErr(err, api.ErrUnauthorized)
	})
}

func TestDirectoryCanBeOpenToAll(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		config := w.brokerConfig(brokerIP)
		config.PublicRoomList = true
		b, err := broker.New(config)
		w.must(err)
		w.startProcess(brokerIP, b.Run)
		caller := w.caller(brokerURL(brokerIP), b.Pin())
		list := func(key string) error { return caller.Do(w.Context(), http.MethodGet, "/v1/rooms", key, nil, nil) }
		w.must(list(""))
		for n := 0; n < 5000 && err == nil; n++ {
			err = list("")
		}
		w.wantErr(err, pipe.ErrRateLimited)
		w.must(list(apiKey))
	})
}

func TestDirectoryDropsAKilledHostAndAKilledRelay(t *testing.T) {
	t.Parallel()
	inRoomFleet(t, func(f *roomFleet) {
		doomed, eu, us := f.listedHostAt(usRoomRelayIP), f.listedHostAt(relayIP), f.listedHostAt(usRoomRelayIP)
		time.Sleep(nextReport)
		f.wantListed("", doomed.Code(), eu.Code(), us.Code())
		doomed.unplug()
		time.Sleep(30*time.Second + nextReport)
		f.wantListed("", eu.Code(), us.Code())
		f.wantLookup(doomed.Code(), api.ErrUnknownRoom)

		f.killRelay()
		time.Sleep(4 * time.Second)
		f.wantListed("", us.Code())
		f.wantLookup(eu.Code(), api.ErrUnknownRoom)

		// The next run of that relay does not bring the old run's rooms back.
		f.startRoomRelay()
		f.wantListed("", us.Code())
		f.wantLookup(eu.Code(), api.ErrUnknownRoom)
	})
}

func TestDirectoryIsRebuiltForAnEmptyBroker(t *testing.T) {
	t.Parallel()
	inRoomFleet(t, func(f *roomFleet) {
		host, ended := f.listedHostAt(relayIP), f.listedHostAt(usRoomRelayIP)
		guest := host.admit("guest", 1)
		time.Sleep(nextReport)
		f.killBroker()
		f.must(ended.Close())
		codes := []string{host.Code()}
		for range 60 { // more rooms than the relay has spare codes
			codes = append(codes, f.persistentRoom(true))
			guest.say([]byte("still here"), pipe.Unreliable)
			host.expect(room.EventMessage, 1)
			time.Sleep(time.Second)
		}

		f.startEmptyBroker()
		f.wantLookup(ended.Code(), api.ErrUnavailable)
		time.Sleep(2 * time.Second)
		f.wantListed("", codes...)
		f.wantLookup(host.Code(), nil)
		time.Sleep(2 * time.Second)
		f.wantLookup(ended.Code(), api.ErrUnknownRoom)
	})
}

func TestDirectoryGivesACodeToTheFirstLiveRelay(t *testing.T) {
	t.Parallel()
	inRoomFleet(t, func(f *roomFleet) {
		code, caller := f.hostAt(relayIP).Code(), f.caller(brokerURL(brokerIP), f.brokerPin)
		report := heartbeat.Report{Version: heartbeat.Version, Started: time.Now(), State: heartbeat.Ready}
		report.Relay, report.RoomAddress = f.ticket("anyone", "voice").Relay, "192.0.2.41:7770"
		report.Relay.ID, report.Relay.Run = "rival", "RIVALRUN"
		rivalReports := func(claim heartbeat.Code, wantTaken int, wantHolder string) {
			f.Helper()
			report.Sequence++
			report.Codes = []heartbeat.Code{claim}
			var answer heartbeat.Reply
			f.must(caller.Do(f.Context(), http.MethodPost, heartbeat.Path, heartbeat.Credential(relaySecret), report, &answer))
			config, err := f.player("seeker", "").findRoom(code)
			if f.must(err); len(answer.Taken) != wantTaken || config.Address != wantHolder+":7770" {
				f.Fatalf("taken: %v; the room is at %s, want %s", answer.Taken, config.Address, wantHolder)
			}
		}
		rivalReports(heartbeat.Code{Code: code}, 1, relayIP)
		rivalReports(heartbeat.Code{Code: code, Gone: true}, 0, relayIP)
		f.killRelay()
		time.Sleep(4 * time.Second)
		rivalReports(heartbeat.Code{Code: code}, 0, "192.0.2.41")
	})
}

func TestDirectoryLimitsASweepOfCodes(t *testing.T) {
	t.Parallel()
	inRoomFleet(t, func(f *roomFleet) {
		code, sweeper := f.hostAt(relayIP).Code(), f.caller(brokerURL(brokerIP), f.brokerPin)
		err := error(api.ErrUnknownRoom)
		for n := 0; n < 500 && errors.Is(err, api.ErrUnknownRoom); n++ {
			err = sweeper.Do(f.Context(), http.MethodGet, "/v1/rooms/AAAAAAAA", "", nil, nil)
		}
		f.wantErr(err, pipe.ErrRateLimited)
		f.wantLookup(code, nil)
	})
}

func TestRoomHostMutesAPipeMember(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		const name = "Bob/1"
		host := w.player("host", "quic").hostRoom(4)
		bob := w.player("bob", "websocket").joinRoom(host.Code())
		wantMembers := func(want ...string) {
			w.Helper()
			members, err := host.PipeMembers(w.Context())
			w.must(err)
			var got []string
			for _, m := range members {
				got = append(got, fmt.Sprint(m.Player, " sends: ", m.Send))
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				w.Fatalf("the members are %q, want %q", got, want)
			}
		}
		wantMembers()
		hostVoice, bobVoice := host.joinWith(host.ticketFor("host", 0)), bob.joinWith(host.ticketFor(name, 1))
		hostVoice.skipTo(sdk.EventJoined)

		mute := api.PermissionChange{Send: new(false)}
		w.wantErr(host.SetPermissions(w.Context(), "bob/1", "", mute), api.ErrNotFound)
		w.wantErr(host.SetPermissions(w.Context(), name, "video", mute), api.ErrNotFound)
		w.wantErr(host.SetPermissions(w.Context(), name, "", api.PermissionChange{}), api.ErrInvalidRequest)
		w.must(host.SetPermissions(w.Context(), name, "voice", mute))
		wantMembers("Bob/1 sends: false", "host sends: true")
		_ = bobVoice.Broadcast([]byte("muted"), pipe.Reliable) // the SDK may know already, and refuse

		time.Sleep(nextReport)
		w.must(host.SetPermissions(w.Context(), name, "", api.PermissionChange{Send: new(true)}))
		time.Sleep(time.Second)
		bobVoice.says("back")
		if got := hostVoice.skipTo(sdk.EventMessage); string(got.Data) != "back" {
			w.Fatalf("the host heard %q", got.Data)
		}
	})
}
