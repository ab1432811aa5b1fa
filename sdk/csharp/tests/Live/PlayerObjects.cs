using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Networking;
using Culvert.Unity;

namespace Culvert.Tests.Live
{
    /// <summary>The Unity components' logic, over a fake networking library and a real broker.</summary>
    internal static class PlayerObjects
    {
        public static async Task DataIsRaisedOnTheSendersOwnObject()
        {
            using var game = new FakeGame(3);
            var players = Enumerable.Range(0, 3).Select(i => game.Spawn((ulong)i, "voice", "chat")).ToArray();
            Check.That(!players[1][1]["voice"].Broadcast(new byte[1]), "a broadcast was taken before the join");
            foreach (string name in new[] { "voice", "chat" })
            {
                await game.ConnectedAsync(players[0][0][name], 2);
                await game.ConnectedAsync(players[1][1][name], 2);
            }
            await game.SayAsync(players[1][1]["voice"], "one", 0, 2);
            await game.SayAsync(players[0][0]["chat"], "host", 1, 2);
            Check.Equal("", string.Join("|", game.Log));
            Check.Throws<InvalidOperationException>(() => players[1][2]["voice"].Broadcast(new byte[1]));
            Check.Fails(Reasons.TooLarge, "", () => players[1][1]["voice"].Broadcast(new byte[2 << 20]));
            Check.Throws<ArgumentException>(() => game.Sessions[1].Add(players[1][1], new DirectSettings { Name = "chat" }));

            var kinds = new List<EventKind>();
            players[1][2]["voice"].DataReceived += (_, _) => throw new FormatException("a handler's fault");
            players[1][2]["voice"].EventReceived += e => kinds.Add(e.Kind);
            await game.SayAsync(players[1][1]["voice"], "two", 0, 2);
            Check.That(kinds.Contains(EventKind.Message) && game.Log.Single() == "2: a handler's fault", "a handler that threw cost another its event");

            var opening = players[1][1]["voice"].Pipe.OpenStreamAsync("0", "unwanted");
            await game.UntilAsync(() => opening.IsCompleted, "a stream that nobody handles is refused");
            Check.Fails(Reasons.Refused, "", opening);

            using var broker = Server.Client();
            await broker.MuteAsync(game.Sessions[0].Match, PlayerPipe.NameOf(1));
            await game.UntilAsync(() => !players[1][1]["chat"].Broadcast(new byte[1]), "a muted player's broadcast is turned down");
        }

        public static async Task ADespawnKicksEvenAClientThatIgnoresItAndARespawnRejoins()
        {
            using var game = new FakeGame(3, dedicated: true);
            FakeGame.Copy[] one = game.Spawn(1, "voice"), two = game.Spawn(2, "voice");
            await game.ConnectedAsync(one[1]["voice"], 1);
            one[0].Owner = one[2].Owner = null;
            await game.UntilAsync(() => one[1]["voice"].Error?.Reason == Reasons.Kicked, "the player is kicked");
            await game.ConnectedAsync(two[2]["voice"], 0);

            // The pooled object comes back while the kick for its last despawn is on its way.
            for (int round = 0; round < 2; round++)
            {
                one[0].Owner = null;
                game.Sessions[0].Update();
                Array.ForEach(one, copy => (copy.Owner, copy.Id) = (1, copy.Id + 10));
                await game.ConnectedAsync(one[1]["voice"], 1);
                await game.SayAsync(one[1]["voice"], "back", 2);
            }

            one[2].Owner = null;
            await game.SayAsync(one[1]["voice"], "unseen");
            Check.Equal(1, game.Sessions[2].DroppedWithNoObject);

            string match = game.Sessions[0].Match;
            one[0].Owner = two[0].Owner = null;
            await game.UntilAsync(() => game.Sessions[0].Match != match, "the next game has a match of its own");
        }

        public static async Task OnlyAnOwnerGetsTicketsAndOnlyOneASecond()
        {
            using var game = new FakeGame(3);
            var one = game.Spawn(1, "voice");
            await game.ConnectedAsync(one[1]["voice"], 0);
            var flood = Stopwatch.StartNew();
            await game.UntilAsync(() =>
            {
                foreach (string text in new[] { "{\"pipe\":\"voice\",\"type\":\"ask\",\"request\":99,\"player\":1}", "", "[", null, new string('[', 100_000) })
                {
                    one[1].SendToServer(text);
                    one[2].SendToServer(text);
                }
                return one[1].Signals.Count == 3;
            }, "two more tickets come");
            Check.That(flood.Elapsed.TotalSeconds >= 1, $"two tickets came in {flood.Elapsed}");
            Check.Equal("", string.Join("|", one[2].Signals.Concat(game.Log)));
        }

        public static async Task AServerThatCannotIssueSaysWhyAndRecovers()
        {
            using var game = new FakeGame(2);
            string key = "";
            game.Sessions[0].Issuer = null;
            var pipe = game.Spawn(1, "voice")[1]["voice"];
            await game.UntilAsync(() => pipe.Error?.Message.Contains("CULVERT_SERVER", StringComparison.Ordinal) == true, "the missing issuer is named");
            game.Sessions[0].Issuer = new BrokerIssuer(() => key);
            await game.UntilAsync(() => pipe.Error.Message.Contains("CULVERT_API_KEY", StringComparison.Ordinal), "the missing key is named");
            key = Server.ApiKey;
            await game.ConnectedAsync(pipe, 0);
            Check.That(pipe.Error == null && game.Log.Count == 4, string.Join("|", game.Log));
        }

        public static async Task ADirectPipeReachesThoseWhoSeeTheObject()
        {
            using var game = new FakeGame(3);
            game.Sessions[0].Issuer = null;
            FakeGame.Copy[] host = game.Spawn(0, "direct"), one = game.Spawn(1, "direct");
            await game.ConnectedAsync(host[0]["direct"], 2);
            await game.ConnectedAsync(one[1]["direct"], 2);
            await game.SayAsync(host[0]["direct"], "host", 1, 2);
            await game.SayAsync(one[1]["direct"], "one", 0, 2);
            Check.That(!one[2]["direct"].Pipe.CanSend, "an observer may send");

            // Another player cannot stand in for the owner, whom the server would then ask again.
            one[1].Signals.Clear();
            one[2].SendToServer("{\"pipe\":\"direct\",\"type\":\"address\",\"body\":\"\"}");
            one[2].Hidden = true;
            await game.ConnectedAsync(one[1]["direct"], 1);
            await game.SayAsync(one[1]["direct"], "private", 0);
            Check.That(!one[1].Signals.Any(signal => signal.Contains("askAddress", StringComparison.Ordinal)), "the owner's address was overwritten");

            one[2].Hidden = false;
            Array.ForEach(one, copy => copy.Owner = 2);
            await game.ConnectedAsync(one[2]["direct"], 2);
            await game.SayAsync(one[2]["direct"], "new owner", 0, 1);
        }

        public static async Task TheRegionMenuFollowsTheBroker()
        {
            var report = await RegionList.FindAsync(new RelaySettings { BrokerUrl = Server.Url, BrokerPin = Server.Pin });
            var menu = new RegionList("atlantis", report);
            Check.Equal($"Any|{report.Best}|atlantis (not listed)", string.Join("|", menu.Labels()));
            Check.Equal(("atlantis", report.Best, 0), (menu.IdAt(menu.Selected), menu.IdAt(1), new RegionList("", null).Selected));
        }
    }

    /// <summary>Its Go test restarts the server, whose new signing key knows none of the old grants.</summary>
    internal static class PlayerObjectsAcrossARestart
    {
        public static async Task NewTicketsKeepThePipe()
        {
            using var game = new FakeGame(2);
            FakeGame.Copy[] host = game.Spawn(0, "voice"), one = game.Spawn(1, "voice");
            await game.ConnectedAsync(one[1]["voice"], 1);
            await game.ConnectedAsync(host[0]["voice"], 1);
            var pipe = one[1]["voice"].Pipe;
            int rejoins = 0;
            void Count(PipeEvent e) => rejoins += e.Kind == EventKind.Rejoined ? 1 : 0;
            host[0]["voice"].EventReceived += Count;
            one[1]["voice"].EventReceived += Count;
            Console.WriteLine("joined");
            await game.UntilAsync(() => rejoins == 2 && pipe.Members.Count(member => !member.Away) == 1, "both are back");
            await game.SayAsync(one[1]["voice"], "again", 0);
            Check.That(one[1]["voice"].Pipe == pipe && one[1].Signals.Count > 1, "the pipe was not renewed by the game's server");
        }
    }

    /// <summary>The self-test scene's logic. The argument is the expected outcome of each check.</summary>
    internal static class SelfTestScene
    {
        public static async Task Reports(string[] args)
        {
            var lines = await SelfTest.RunAsync("\uFEFF" + (await Server.TicketAsync("self-test", "tester")).ToJson(), CancellationToken.None);
            Check.That(lines.Select(line => line.Substring(0, 4)).SequenceEqual(args), string.Join("\n", lines));
            lines = await SelfTest.RunAsync("not a ticket");
            Check.That(lines.Single().Contains(Reasons.TicketInvalid, StringComparison.Ordinal), string.Join("\n", lines));
        }
    }
}
