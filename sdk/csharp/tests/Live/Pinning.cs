using System;
using System.Linq;
using System.Net.Security;
using System.Security.Authentication;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Tests.Live
{
    /// <summary>TLS to a server that has no certificate from an authority.</summary>
    internal static class Pinning
    {
        public static async Task MonoSpeaksTls12()
        {
            var ticket = await Server.TicketAsync("tls", "alice");
            foreach (var (url, pins) in new[] { (new Uri(Server.Url), Pins.OfBroker(Server.Pin)), (ticket.Endpoints("websocket").First().Url, Pins.OfRelay(ticket.CertificateHashes)) })
            {
                using var connection = await Dialer.ConnectAsync(url, pins, default);
                var version = ((SslStream)connection.Stream).SslProtocol;
                Console.WriteLine($"{url} speaks {version}");
                Check.That(Type.GetType("Mono.Runtime") == null ? version >= SslProtocols.Tls12 : version == SslProtocols.Tls12, $"got {version}");
            }
        }

        public static void AWrongOrMissingPinNamesTheCure()
        {
            using var client = new CulvertClient();
            Task Find(string pin) => client.FindRegionAsync(new RegionQuery { BrokerUrl = Server.Url, BrokerPin = pin });
            Check.Fails(Reasons.PinMismatch, "use the pin that the broker prints", Find(new string('a', 64)));
            Check.Fails(Reasons.PinMismatch, "give the pin that the broker prints", Find(null));
            Check.That(Check.Throws<ArgumentException>(() => Find(Server.Pin[1..])).Message.Contains("copy all of it"), "a short pin has no cure");
        }

        public static void ABrokerThatIsDownNamesTheCure()
        {
            // Nothing else runs in the server's network, so its next port is closed.
            var url = new UriBuilder(Server.Url);
            url.Port++;
            using var client = new CulvertClient();
            Check.Fails(Reasons.Unreachable, "check that it runs", client.FindRegionAsync(new RegionQuery { BrokerUrl = url.ToString(), BrokerPin = Server.Pin }));
        }

        public static async Task AMessageThatIsTooLargeNamesTheCure()
        {
            using var alice = await Player.JoinAsync("sizes", "alice");
            Check.Fails(Reasons.TooLarge, "split it, or use a stream", () => alice.Pipe.Broadcast(new byte[(1 << 20) + 1]));
            Check.Fails(Reasons.TooLarge, "at most 262144", () => alice.Pipe.Broadcast(new byte[(256 << 10) + 1], Delivery.Unreliable));
            Check.That(alice.Pipe.CanSend, "the pipe has closed");
        }
    }
}
