using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.GameServer
{
    /// <summary>
    /// Requests tickets from a broker, and controls matches. It holds an API key, so it belongs on the game's own servers. It is safe
    /// for concurrent use, and keeps its connections between calls. A refusal is a <see cref="CulvertException"/>.
    /// </summary>
    public sealed class GameServerClient : IDisposable
    {
        private readonly BrokerClient broker;
        private readonly string key;

        /// <summary>Checks the configuration. It does not connect.</summary>
        /// <exception cref="ArgumentException">The key is missing, or the URL or the pin cannot be used.</exception>
        public GameServerClient(GameServerConfig config)
        {
            key = CheckedKey(config.ApiKey, nameof(config));
            broker = new BrokerClient(config.BrokerUrl ?? "", config.BrokerPin, config.AllowPlaintext);
        }

        /// <summary>Returns one ticket for each member, in order, or none.</summary>
        public async Task<IReadOnlyList<Ticket>> TicketsAsync(TokenRequest request, CancellationToken cancel = default)
        {
            int members = request.Members.Count;
            var tickets = (await broker.CallAsync("POST", "/v1/tokens", key, request.Fields(), cancel).ConfigureAwait(false))["tickets"].Items;
            return tickets.Count == members
                ? tickets.Select(ticket => new Ticket(ticket)).ToList()
                : throw new CulvertException(Reasons.Unavailable, $"got {tickets.Count} tickets for {members} members: check that the URL is a broker's");
        }

        /// <summary>Is <see cref="TicketsAsync"/> for one member, with the default region and lifetime.</summary>
        public async Task<Ticket> TicketAsync(string match, MemberRequest member, CancellationToken cancel = default) =>
            (await TicketsAsync(new TokenRequest(match, member), cancel).ConfigureAwait(false))[0];

        /// <summary>Says where a match is, and who is in it over what link. It asks the relay, and waits for its answer.</summary>
        public async Task<MatchDescription> DescribeMatchAsync(string match, CancellationToken cancel = default) =>
            new(await broker.CallAsync("GET", MatchPath(match), key, null, cancel).ConfigureAwait(false));

        /// <summary>
        /// Closes all of a match's pipes and voids its tickets. Ending a match that is not there is no error. Like a kick and a mute, it
        /// succeeds only once the relay enforces it, and otherwise may fail with <see cref="BrokerReasons.Unconfirmed"/>.
        /// </summary>
        public Task EndMatchAsync(string match, CancellationToken cancel = default) => EndMatchWithReasonAsync(match, "", cancel);

        /// <summary>Also gives the players a line of up to 256 bytes, as their error's <see cref="CulvertException.Detail"/>.</summary>
        public async Task EndMatchWithReasonAsync(string match, string reason, CancellationToken cancel = default) =>
            await broker.CallAsync("DELETE", WithReason(MatchPath(match), reason), key, null, cancel).ConfigureAwait(false);

        /// <summary>Returns each player's seconds and bytes so far. It answers for an hour after the match has ended.</summary>
        public async Task<MatchUsage> UsageAsync(string match, CancellationToken cancel = default) =>
            new(await broker.CallAsync("GET", MatchPath(match) + "/usage", key, null, cancel).ConfigureAwait(false));

        /// <summary>Returns the best region for a party, from what its players measured, or an empty string if none will do.</summary>
        public async Task<string> BestRegionAsync(IEnumerable<Measurements> players, CancellationToken cancel = default) =>
            (await RankAsync(players, null, cancel).ConfigureAwait(false))["best"].Text;

        /// <summary>
        /// Ranks the regions for a party, best first. The current one, if any, stays first unless another is clearly better. A region
        /// is reached if any player reached it.
        /// </summary>
        public async Task<IReadOnlyList<RankedRegion>> RankRegionsAsync(IReadOnlyCollection<Measurements> players, string? current = null, CancellationToken cancel = default) =>
            (await RankAsync(players, current, cancel).ConfigureAwait(false))["ranking"].Items
                .Select(row => new RankedRegion(row["region"].Text, row["score"].Number, !row["unreached"].IsNumber || row["unreached"].Number < players.Count, row["reason"].Text))
                .ToList();

        /// <summary>Takes a pipe, or with null every pipe, from a player and voids the tickets so far. It is no ban: a later ticket works.</summary>
        public Task KickAsync(string match, string player, string? pipe = null, CancellationToken cancel = default) =>
            KickWithReasonAsync(match, player, pipe, "", cancel);

        /// <summary>Also gives that player, and no other, a line of up to 256 bytes, as its error's <see cref="CulvertException.Detail"/>.</summary>
        public async Task KickWithReasonAsync(string match, string player, string? pipe, string reason, CancellationToken cancel = default) =>
            await broker.CallAsync("DELETE", WithReason(PlayerPath(match, player, pipe), reason), key, null, cancel).ConfigureAwait(false);

        /// <summary>Stops a player from sending in a pipe, or with null in every pipe, on later tickets too.</summary>
        public Task MuteAsync(string match, string player, string? pipe = null, CancellationToken cancel = default) =>
            SetPermissionsAsync(match, player, pipe, send: false, cancel: cancel);

        /// <summary>Lifts a mute. With a pipe's name it also lets the player send there on the tickets so far, even those that said it may not.</summary>
        public Task UnmuteAsync(string match, string player, string? pipe = null, CancellationToken cancel = default) =>
            SetPermissionsAsync(match, player, pipe, send: true, cancel: cancel);

        /// <summary>Mutes or unmutes for sending, receiving or both. Null leaves a permission as it is.</summary>
        public Task SetPermissionsAsync(string match, string player, string? pipe, bool? send = null, bool? receive = null, CancellationToken cancel = default) =>
            ChangePlayerAsync(match, player, pipe, new Dictionary<string, object?> { ["send"] = send, ["receive"] = receive }, cancel);

        /// <summary>Changes whose messages a player gets in a pipe, on the tickets so far. A later ticket has its own.</summary>
        public Task SetPlayerHearingAsync(string match, string player, string pipe, Hearing hearing, CancellationToken cancel = default) =>
            ChangePlayerAsync(match, player, pipe, new Dictionary<string, object?> { ["hearing"] = hearing.Word() }, cancel);

        /// <summary>
        /// Replaces the named listeners' lists in a pipe's hearing table. Only a member who is <see cref="Hearing.Listed"/> is held to its
        /// list, and an empty one is nobody. For a change each tick, use a director.
        /// </summary>
        public async Task SetHearingAsync(string match, string pipe, IReadOnlyDictionary<string, IReadOnlyList<string>> hears, CancellationToken cancel = default)
        {
            var lists = hears.ToDictionary(list => Checked("a listener", list.Key), list => list.Value.Select(name => Checked("a speaker", name)).ToList());
            string path = $"{MatchPath(match)}/hearing?pipe={Uri.EscapeDataString(Checked("pipe", pipe))}";
            await broker.CallAsync("PATCH", path, key, new Dictionary<string, object?> { ["hears"] = lists }, cancel).ConfigureAwait(false);
        }

        /// <summary>Yields the listed rooms of a region, or with null of all, in order of code. It fetches each page as it is needed.</summary>
        public async IAsyncEnumerable<ListedRoom> RoomsAsync(string? region = null, [EnumeratorCancellation] CancellationToken cancel = default)
        {
            string after = "";
            do
            {
                string path = $"/v1/rooms?region={Uri.EscapeDataString(region ?? "")}&after={Uri.EscapeDataString(after)}";
                var page = await broker.CallAsync("GET", path, key, null, cancel).ConfigureAwait(false);
                foreach (var room in page["rooms"].Items)
                {
                    yield return new ListedRoom(room);
                }
                after = page["next"].Text;
            }
            while (after != "");
        }

        /// <summary>Drops the connections that are kept between calls.</summary>
        public void Dispose() => broker.Dispose();

        // This cannot be left to the broker: ".." would lead to another route, and UTF-8 would merge names that hold half a surrogate pair.
        internal static string Checked(string field, string name) => Names.IsValid(name) ? name : throw Invalid($"{field} must be {Names.Rule}");

        internal static string CheckedKey(string? apiKey, string parameter) => (apiKey ?? "").TrimStart('\uFEFF').Trim() is { Length: > 0 } trimmed
            ? trimmed
            : throw new ArgumentException("No API key: give one of the keys in the broker's CULVERT_API_KEYS.", parameter);

        internal static CulvertException Invalid(string message) => new(BrokerReasons.InvalidRequest, message) { Status = 400 };

        private static string MatchPath(string match) => "/v1/matches/" + Uri.EscapeDataString(Checked("match", match));

        private static string PlayerPath(string match, string player, string? pipe) =>
            $"{MatchPath(match)}/players/{Uri.EscapeDataString(Checked("player", player))}" + (pipe == null ? "" : "?pipe=" + Uri.EscapeDataString(Checked("pipe", pipe)));

        // The round trip through UTF-8 replaces half a surrogate pair, which Mono cannot escape.
        private static string WithReason(string path, string reason) => string.IsNullOrEmpty(reason)
            ? path
            : $"{path}{(path.Contains('?') ? '&' : '?')}reason={Uri.EscapeDataString(Encoding.UTF8.GetString(Encoding.UTF8.GetBytes(reason)))}";

        private Task<Json> RankAsync(IEnumerable<Measurements> players, string? current, CancellationToken cancel)
        {
            var request = new Dictionary<string, object?> { ["players"] = players.Select(player => player.Fields).ToList(), ["current"] = current };
            return broker.CallAsync("POST", "/v1/regions/best", key, request, cancel);
        }

        private async Task ChangePlayerAsync(string match, string player, string? pipe, object body, CancellationToken cancel) =>
            await broker.CallAsync("PATCH", PlayerPath(match, player, pipe), key, body, cancel).ConfigureAwait(false);
    }
}
