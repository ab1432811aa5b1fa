using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Networking
{
    /// <summary>A Blitz room, as its host's transport shows it. It is read on the main thread.</summary>
    public interface IHostedRoom
    {
        /// <summary>The relay's name or address.</summary>
        string RelayHost { get; }

        /// <summary>The room's code, or empty until the relay has made it.</summary>
        string Code { get; }

        /// <summary>The token that came with the code.</summary>
        string HostToken { get; }

        /// <summary>The relay's id for a player, which is not the networking library's. It is 0 for the host.</summary>
        long VirtualClientId(ulong player);
    }

    /// <summary>Gets tickets from the relay that carries the game's room, with the host token in place of an API key.</summary>
    public sealed class RoomIssuer : ITicketIssuer
    {
        private const int DefaultApiPort = 7771;

        private readonly IHostedRoom room;
        private readonly string? apiUrl;

        /// <summary>With no URL, the room API is taken to be on port 7771 of the relay.</summary>
        public RoomIssuer(IHostedRoom room, string? apiUrl = null) => (this.room, this.apiUrl) = (room, apiUrl);

        /// <inheritdoc/>
        public async Task<Ticket> IssueAsync(TicketOrder order, CancellationToken cancel)
        {
            string code = room.Code, token = room.HostToken;
            if (string.IsNullOrEmpty(code) || string.IsNullOrEmpty(token))
            {
                throw CulvertException.Passing(Reasons.Unavailable, "the host has no room yet: check the transport's relay address and key if this goes on");
            }
            var member = new Dictionary<string, object> { ["player"] = order.PlayerName, ["pipe"] = order.Pipe, ["virtualClientId"] = room.VirtualClientId(order.Player) };
            var body = new Dictionary<string, object> { ["members"] = new[] { member } };

            // The token has already crossed the same network in the clear, in the room itself.
            string url = string.IsNullOrWhiteSpace(apiUrl) ? new UriBuilder("http", room.RelayHost.Trim(), DefaultApiPort).Uri.AbsoluteUri : apiUrl!;
            using var api = new BrokerClient(url, null, allowPlaintext: true);
            var reply = await api.CallAsync("POST", $"/rooms/{Uri.EscapeDataString(code)}/tickets", token, body, cancel).ConfigureAwait(false);
            return Ticket.Parse(Json.Write(reply));
        }

        /// <summary>Does nothing: the relay takes a player's pipes when that player leaves the room.</summary>
        public Task RevokeAsync(TicketOrder order, CancellationToken cancel) => Task.CompletedTask;
    }
}
