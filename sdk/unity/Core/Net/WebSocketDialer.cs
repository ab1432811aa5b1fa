using System;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Security.Cryptography;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Net
{
    /// <summary>The WebSocket endpoints of one ticket, and the upgrade that opens one.</summary>
    internal sealed class WebSocketDialer
    {
        public const string Transport = "websocket";

        // This bounds what one ticket can make a client dial.
        private const int MaxEndpoints = 8;

        private static readonly TimeSpan Timeout = TimeSpan.FromSeconds(10);

        private readonly (Uri Url, bool Proxied)[] endpoints;
        private readonly Pins? pins;

        public WebSocketDialer(Ticket ticket)
        {
            endpoints = ticket.Endpoints(Transport).Where(endpoint => endpoint.Url.Scheme is "ws" or "wss" && endpoint.Url.Port > 0).Take(MaxEndpoints).ToArray();
            if (endpoints.Length == 0)
            {
                throw new CulvertException(Reasons.TicketInvalid, "the ticket's relay has no WebSocket endpoint, which C# needs: have it listen for one");
            }
            try
            {
                pins = Pins.OfRelay(ticket.CertificateHashes);
            }
            catch (ArgumentException e)
            {
                throw new CulvertException(Reasons.TicketInvalid, "the ticket's \"certificateHashes\" are malformed: pass the ticket unchanged", e);
            }
        }

        /// <summary>What a server answers to a client's key, as RFC 6455 has it.</summary>
        [SuppressMessage("Security", "CA5350", Justification = "The hash protects nothing.")]
        public static string AcceptFor(string key)
        {
            using var sha1 = new SHA1Managed();
            return Convert.ToBase64String(sha1.ComputeHash(Encoding.ASCII.GetBytes(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")));
        }

        /// <summary>Returns an upgraded connection.</summary>
        public async Task<HttpConnection> DialAsync(CancellationToken cancel)
        {
            using var dial = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            dial.CancelAfter(Timeout);
            try
            {
                return await Tasks.RaceAsync(endpoints, UpgradeAsync, dial.Token).ConfigureAwait(false);
            }
            catch (Exception e) when (Tasks.IsNetworkFailure(e))
            {
                string cause = dial.IsCancellationRequested ? $"no answer in {Timeout.TotalSeconds} s" : e.GetBaseException().Message;
                throw CulvertException.Passing(Reasons.Unreachable,
                    $"cannot connect to the relay: check that it runs, and its public host and ports ({endpoints[0].Url}: {cause})", e);
            }
        }

        private async Task<HttpConnection> UpgradeAsync((Uri Url, bool Proxied) endpoint, CancellationToken cancel)
        {
            var connection = await Dialer.ConnectAsync(endpoint.Url, endpoint.Proxied ? null : pins, cancel).ConfigureAwait(false);
            try
            {
                using (cancel.Register(connection.Abort))
                {
                    string key = Convert.ToBase64String(Guid.NewGuid().ToByteArray());
                    string[] headers = { "Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13", $"Sec-WebSocket-Key: {key}" };
                    return await connection.RequestAsync("GET", endpoint.Url.PathAndQuery, headers).ConfigureAwait(false) switch
                    {
                        101 when connection.Header("Sec-WebSocket-Accept") == AcceptFor(key) => connection,
                        429 => throw CulvertException.Passing(Reasons.Busy, "the relay is busy with other newcomers: try again shortly"),
                        int status => throw new InvalidOperationException($"it answered HTTP {status}, and not as a WebSocket server does"),
                    };
                }
            }
            catch
            {
                connection.Dispose();
                throw;
            }
        }
    }
}
