using System;
using System.Threading;
using System.Threading.Tasks;
using Culvert.GameServer;
using Culvert.Networking;

namespace Culvert.Unity
{
    /// <summary>Gets tickets from the broker that a pipe's settings name, with an API key.</summary>
    public sealed class BrokerIssuer : ITicketIssuer
    {
        private readonly Func<string?> apiKey;

        /// <summary>The key is asked for at each call, on the main thread.</summary>
        public BrokerIssuer(Func<string?> apiKey) => this.apiKey = apiKey;

        /// <inheritdoc/>
        public async Task<Ticket> IssueAsync(TicketOrder order, CancellationToken cancel)
        {
            using var broker = Connect(order.Settings);
            var request = new TokenRequest(order.Match, new MemberRequest(order.PlayerName, order.Pipe)) { Region = order.Settings.Region };
            return (await broker.TicketsAsync(request, cancel).ConfigureAwait(false))[0];
        }

        /// <inheritdoc/>
        public async Task RevokeAsync(TicketOrder order, CancellationToken cancel)
        {
            try
            {
                using var broker = Connect(order.Settings);
                await broker.KickAsync(order.Match, order.PlayerName, order.Pipe, cancel).ConfigureAwait(false);
            }
            catch (CulvertException e) when (e.Reason is BrokerReasons.Unconfirmed or BrokerReasons.UnknownMatch)
            {
                // The kick is stored, or there is nothing to be kicked from.
            }
        }

        private GameServerClient Connect(RelaySettings settings) => apiKey() is { } key && !string.IsNullOrWhiteSpace(key)
            ? new GameServerClient(new GameServerConfig { BrokerUrl = settings.BrokerUrl, BrokerPin = settings.BrokerPin, AllowPlaintext = settings.AllowPlaintext, ApiKey = key })
            : throw new CulvertException(Reasons.Unauthorized, "the server has no API key: set CULVERT_API_KEY, or in the editor give it in the Relay Pipe's inspector");
    }
}
