using System;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Security.Authentication;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Net
{
    /// <summary>Opens TCP connections, with TLS where the URL asks for it.</summary>
    internal static class Dialer
    {
        private const int MaxAddresses = 8;

        /// <summary>A host's addresses, with the two families taking turns, so that a broken one costs only a head start.</summary>
        public static async Task<IPAddress[]> ResolveAsync(string host, CancellationToken cancel)
        {
            var found = IPAddress.TryParse(host, out var address) ? new[] { address } : await Dns.GetHostAddressesAsync(host).OrCancel(cancel).ConfigureAwait(false);
            return found.Length == 0
                ? throw new SocketException((int)SocketError.HostNotFound)
                : found.GroupBy(a => a.AddressFamily).SelectMany(family => family.Select((a, turn) => (a, turn)))
                    .OrderBy(each => each.turn).Select(each => each.a).Take(MaxAddresses).ToArray();
        }

        /// <summary>With no pins, the system's authorities check the certificate.</summary>
        public static async Task<HttpConnection> ConnectAsync(Uri url, Pins? pins, CancellationToken cancel)
        {
            var addresses = await ResolveAsync(url.IdnHost, cancel).ConfigureAwait(false);
            var socket = await Tasks.RaceAsync(addresses, (address, racing) => ConnectAsync(new IPEndPoint(address, url.Port), racing), cancel).ConfigureAwait(false);
            try
            {
                using (cancel.Register(socket.Dispose)) // on Mono, nothing else ends a read
                {
                    Stream stream = new NetworkStream(socket);
                    return new HttpConnection(url, socket, url.Scheme is "https" or "wss" ? await SecureAsync(stream, url, pins).ConfigureAwait(false) : stream);
                }
            }
            catch
            {
                socket.Dispose();
                cancel.ThrowIfCancellationRequested();
                throw;
            }
        }

        private static async Task<Socket> ConnectAsync(IPEndPoint address, CancellationToken cancel)
        {
            var socket = new Socket(address.AddressFamily, SocketType.Stream, ProtocolType.Tcp) { NoDelay = true };
            try
            {
                await socket.ConnectAsync(address).ContinueWith(done => done, TaskScheduler.Default).OrCancel(cancel).Unwrap().ConfigureAwait(false);
                return socket;
            }
            catch
            {
                socket.Dispose();
                throw;
            }
        }

        // Unity's HttpClient and Mono's ClientWebSocket skip the validation callback, and SslStream does not.
        private static async Task<Stream> SecureAsync(Stream stream, Uri url, Pins? pins)
        {
            bool? trusted = null;
            var tls = new SslStream(stream, false, (_, certificate, _, errors) =>
                (trusted = pins == null ? errors == SslPolicyErrors.None : certificate != null && pins.Accept(certificate.GetRawCertData())).Value);
            try
            {
                await tls.AuthenticateAsClientAsync(url.IdnHost).ConfigureAwait(false);
                return trusted == true ? tls : throw new AuthenticationException("the certificate was never checked");
            }
            catch (Exception e) when (Tasks.IsNetworkFailure(e))
            {
                tls.Dispose();
                throw trusted switch
                {
                    false => pins?.Mismatch ?? new CulvertException(Reasons.PinMismatch,
                        $"no authority vouches for {url.Authority}: give the pin that the broker prints at its start, or give the server a certificate", e),
                    // A busy server turns newcomers away with an alert, which no runtime shows in the same words.
                    null => CulvertException.Passing(Reasons.Busy,
                        $"{url.Authority} broke off the TLS handshake: it is busy, or does not speak TLS on that port ({e.GetBaseException().Message})", e),
                    _ => e,
                };
            }
        }
    }
}
