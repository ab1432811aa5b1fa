using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading.Tasks;
using Culvert.GameServer;

namespace Culvert.Tests.Live
{
    /// <summary>The game server's library, against a real broker.</summary>
    internal static class GameServerCalls
    {
        public static async Task OrdersReachThePlayersWhateverTheirNames()
        {
            const string Match = "a/b ?#%é", Name = "al/ice+😀";
            using var game = Server.Client();
            using var alice = await Player.JoinAsync(Match, Name);
            using var bob = await Player.JoinAsync(Match, "bob");

            await game.MuteAsync(Match, Name, "game");
            await alice.NextAsync(EventKind.Permissions);
            Check.That(!alice.Pipe.CanSend, "a muted player may send");
            await game.SetPermissionsAsync(Match, "bob", null, receive: false);
            var match = await game.DescribeMatchAsync(Match);
            Check.That(match.Match == Match && match.Answered && match.Relay != "" && match.Pipes.Single() == "game", "the match is misdescribed");
            Check.Equal(Permissions.Send, match.Members.Single(member => member.Player == "bob").Permissions);
            var described = match.Members.Single(member => member.Player == Name);
            Check.Equal((Permissions.Receive, "websocket", false), (described.Permissions, described.Transport, described.Away));
            Check.That((DateTimeOffset.UtcNow - described.JoinedAt).Duration() < TimeSpan.FromMinutes(5), $"joined at {described.JoinedAt}");
            await game.UnmuteAsync(Match, Name, "game");
            await Player.UntilAsync(() => alice.Pipe.CanSend, "the mute is lifted");

            await game.KickWithReasonAsync(Match, Name, "game", "idle & é+😀");
            var kick = (await alice.NextAsync(EventKind.Closed)).Error;
            Check.Equal((Reasons.Kicked, "idle & é+😀"), (kick.Reason, kick.Detail));
            Check.Fails(BrokerReasons.InvalidRequest, "256", game.EndMatchWithReasonAsync(Match, new string('é', 129)));
            await game.EndMatchWithReasonAsync(Match, "red won");
            var end = (await bob.NextAsync(EventKind.Closed)).Error;
            Check.Equal((Reasons.MatchEnded, "red won"), (end.Reason, end.Detail));
            var usage = await game.UsageAsync(Match);
            Check.That(usage.Match == Match && usage.Ended && usage.Players.Count == 2 && usage.Players[Name].Seconds > 0, "the usage is wrong");
        }

        public static async Task EveryFieldOfARequestReachesTheBroker()
        {
            using var game = Server.Client();
            using var client = new CulvertClient();
            var listener = new MemberRequest("alice", "voice") { Send = false, Direct = true, BytesPerSecond = 50_000 };
            var request = new TokenRequest("fields", listener, new MemberRequest("bob", "chat")) { StayInRegion = true, Ttl = TimeSpan.FromMinutes(1) };
            var report = await client.FindRegionAsync(new RegionQuery { BrokerUrl = Server.Url, BrokerPin = Server.Pin });
            request.Players.Add(report.Measurements);
            Check.Equal(report.Best, await game.BestRegionAsync(request.Players));
            var ranked = (await game.RankRegionsAsync(new[] { new Measurements(new[] { new Measurement(report.Best, 40) }) }, report.Best)).Single();
            Check.That(ranked.Region == report.Best && ranked.Reached && ranked.Score >= 40 && ranked.Reason != "", "the region is misranked");
            Check.That(!(await game.RankRegionsAsync(new[] { new Measurements(Array.Empty<Measurement>()) })).Single().Reached, "nobody reached it");
            var tickets = await game.TicketsAsync(request);
            Check.Equal($"alice voice {report.Best},bob chat {report.Best}", string.Join(",", tickets.Select(t => $"{t.Player} {t.Pipe} {t.Region}")));
            Check.Equal(Permissions.Receive | Permissions.Direct, (await client.JoinAsync(tickets[0])).Self.Permissions);

            Check.Fails(BrokerReasons.InvalidRequest, "ttlSeconds", game.TicketsAsync(new TokenRequest("m", listener) { Ttl = TimeSpan.FromHours(2) }));
            Check.Fails(BrokerReasons.InvalidRequest, "bytesPerSecond", game.TicketAsync("m", new MemberRequest("a", "b") { BytesPerSecond = -1 }));
            Check.Fails(BrokerReasons.UnknownRegion, "atlantis", game.TicketsAsync(new TokenRequest("m", listener) { Region = "atlantis" }));
        }

        public static async Task RolesAndListsReachTheRelay()
        {
            using var game = Server.Client();
            using var client = new CulvertClient();
            using var alice = await Player.JoinAsync("roles", "alice");
            var caster = new MemberRequest("caster", "game") { Hearing = Hearing.Everything, Hidden = true, Metadata = "<b>\n😀", Loudest = 4, Director = true };
            await client.JoinAsync(await game.TicketAsync("roles", caster));
            await game.SetPlayerHearingAsync("roles", "alice", "game", Hearing.Listed);
            await game.SetHearingAsync("roles", "game", new Dictionary<string, IReadOnlyList<string>> { ["alice"] = new[] { "bob" }, ["bob"] = Array.Empty<string>() });
            using var carol = await Player.JoinAsync("roles", "carol");
            using var bob = await Player.JoinAsync("roles", "bob");
            Check.Equal("bob", (await alice.NextAsync(EventKind.Joined)).From);

            var members = (await game.DescribeMatchAsync("roles")).Members.ToDictionary(member => member.Player);
            var seen = members["caster"];
            Check.Equal((Hearing.Everything, true, caster.Metadata, 4, true), (seen.Hearing, seen.Hidden, seen.Metadata, seen.Loudest, seen.Director));
            Check.Equal((Hearing.Listed, Hearing.All), (members["alice"].Hearing, members["bob"].Hearing));
            Check.Fails(BrokerReasons.InvalidRequest, "surrogate", game.TicketAsync("m", new MemberRequest("a", "b") { Metadata = "\uD800" }));
        }

        public static void MistakesNameTheirCure()
        {
            using var game = Server.Client();
            using var stranger = Server.Client("not-the-key");
            Check.Fails(Reasons.Unauthorized, "key", stranger.EndMatchAsync("m"));
            Check.Fails(BrokerReasons.UnknownMatch, "", game.DescribeMatchAsync("nobody's"));
            foreach (string name in new[] { "", "..", "a\nb", "a\uD800", new string('é', 65) })
            {
                Check.Fails(BrokerReasons.InvalidRequest, "player must be", game.KickAsync("m", name));
                Check.Fails(BrokerReasons.InvalidRequest, "pipe must be", game.KickAsync("m", "bob", name));
                Check.Fails(BrokerReasons.InvalidRequest, "members[0].pipe", game.TicketAsync("m", new MemberRequest("bob", name)));
            }
            Check.Throws<ArgumentException>(() => Server.Client(" "));
        }
    }
}
