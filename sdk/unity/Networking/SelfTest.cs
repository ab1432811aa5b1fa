using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Hosting;
using Culvert.Net;

namespace Culvert.Networking
{
    /// <summary>Checks what differs between platforms, in the build itself: pinning, sealed datagrams and hosting.</summary>
    public static class SelfTest
    {
        private static readonly TimeSpan Patience = TimeSpan.FromSeconds(30);

        /// <summary>Spends a ticket, and returns a line for each check, which starts with "PASS" or "FAIL".</summary>
        public static async Task<IReadOnlyList<string>> RunAsync(string ticket, CancellationToken cancel = default)
        {
            var lines = new List<string>();
            async Task CheckAsync(string name, Func<CancellationToken, Task> check)
            {
                using var patience = CancellationTokenSource.CreateLinkedTokenSource(cancel);
                patience.CancelAfter(Patience);
                try
                {
                    await check(patience.Token).ConfigureAwait(false);
                    lines.Add($"PASS {name}");
                }
                catch (Exception e) when (!cancel.IsCancellationRequested)
                {
                    lines.Add($"FAIL {name}: {(e is OperationCanceledException ? $"nothing in {Patience.TotalSeconds} s: check the firewall" : e.Message)}");
                }
            }
            Ticket? parsed = null;
            await CheckAsync("The ticket is read", _ => Task.FromResult(parsed = Ticket.Parse(ticket))).ConfigureAwait(false);
            if (parsed == null)
            {
                return lines;
            }
            using var client = new CulvertClient();
            Pipe? pipe = null;
            await CheckAsync("A wrong pin is refused", token => RefuseWrongPinAsync(parsed, token)).ConfigureAwait(false);
            await CheckAsync("The relay is joined", async token => pipe = await client.JoinAsync(parsed, token).ConfigureAwait(false)).ConfigureAwait(false);
            await CheckAsync("Sealed datagrams go both ways", async token =>
            {
                while (!(pipe ?? throw new InvalidOperationException("no pipe was joined")).Stats.Sealed)
                {
                    await Task.Delay(20, token).ConfigureAwait(false);
                }
            }).ConfigureAwait(false);
            await CheckAsync("This build can host a direct pipe", token => HostAsync(client, token)).ConfigureAwait(false);
            return lines;
        }

        // The token is replaced too, so that a platform which skips the check does not spend the real one.
        private static async Task RefuseWrongPinAsync(Ticket ticket, CancellationToken cancel)
        {
            var pinned = ticket.Endpoints("websocket").Where(endpoint => endpoint.Url.Scheme == "wss" && !endpoint.Proxied).ToList();
            if (pinned.Count == 0 || ticket.CertificateHashes.Length == 0)
            {
                throw new InvalidOperationException("the ticket pins nothing: get one from \"culvert serve\" with no certificate, which \"culvert dev\" is not");
            }
            string json = Json.Write(new Dictionary<string, object>
            {
                ["token"] = "unused",
                ["relay"] = new Dictionary<string, object>
                {
                    ["certificateHashes"] = new[] { new string('0', 64) },
                    ["endpoints"] = pinned.Select(endpoint => new Dictionary<string, object> { ["transport"] = "websocket", ["url"] = endpoint.Url.AbsoluteUri }),
                },
            });
            using var client = new CulvertClient();
            try
            {
                await client.JoinAsync(Ticket.Parse(json), cancel).ConfigureAwait(false);
            }
            catch (CulvertException e) when (e.Reason == Reasons.PinMismatch)
            {
                return;
            }
            catch (CulvertException e) when (e.Remote)
            {
                // The relay answered, so the handshake went through.
            }
            throw new InvalidOperationException("this platform's TLS took the wrong certificate: do not ship this build");
        }

        private static async Task HostAsync(CulvertClient client, CancellationToken cancel)
        {
            using var owner = await client.HostAsync(new HostConfig { Player = "owner", Pipe = "self-test", Address = "127.0.0.1:0" }, cancel).ConfigureAwait(false);
            var admission = new Admission { Token = GuestList.NewToken(), Player = "observer", Pipe = owner.Pipe.Name };
            owner.Expect(admission);
            using var pipe = await client.JoinAsync(owner.Address.TicketFor("self-test", admission), cancel).ConfigureAwait(false);
            pipe.Broadcast(new byte[1]);
            await pipe.FlushAsync(cancel).ConfigureAwait(false);
        }
    }
}
