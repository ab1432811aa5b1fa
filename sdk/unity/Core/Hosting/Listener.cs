using System;
using System.Collections.Generic;
using System.IO;
using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Security.Cryptography.X509Certificates;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Hosting
{
    /// <summary>An owner's port. It takes WebSocket connections over TLS, and gives them to the hub.</summary>
    internal sealed class Listener : IDisposable
    {
        public const string Path = "/v1/pipes";

        private const int Backlog = 128;

        private static readonly TimeSpan HandshakeTimeout = TimeSpan.FromSeconds(10), PauseAfterFailure = TimeSpan.FromMilliseconds(50);

        private readonly Socket port;
        private readonly X509Certificate2 certificate;

        private Listener(Socket port, string[] urls, X509Certificate2 certificate) => (this.port, Urls, this.certificate) = (port, urls, certificate);

        public IReadOnlyList<string> Urls { get; }

        public string CertificateHash => Pins.Hash(certificate.RawData);

        public static async Task<Listener> OpenAsync(ListenAddress address, CancellationToken cancel)
        {
            Socket? port = null;
            try
            {
                var local = await address.ResolveAsync(cancel).ConfigureAwait(false);
                port = new Socket(local.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
                if (local.Address.Equals(IPAddress.IPv6Any))
                {
                    port.DualMode = true;
                }
                port.Bind(local);
                port.Listen(Backlog);
                var listener = new Listener(port, address.UrlsFor((IPEndPoint)port.LocalEndPoint), Certificates.SelfSigned());
                port = null;
                return listener;
            }
            catch (SocketException e)
            {
                throw new CulvertException(Reasons.Unavailable, $"cannot listen on {address}: choose another HostConfig.Address ({e.Message})", e);
            }
            finally
            {
                port?.Dispose();
            }
        }

        /// <summary>Accepts connections until the hub ends, and then disposes of itself.</summary>
        public void Serve(Hub hub, Workers workers)
        {
            using (hub.Loop.Enter())
            {
                if (hub.Ended)
                {
                    Dispose();
                    return;
                }
                hub.Ending += port.Dispose;
                workers.Run(() => AcceptAsync(hub, workers));
            }
        }

        public void Dispose()
        {
            port.Dispose();
            certificate.Dispose();
        }

        private async Task AcceptAsync(Hub hub, Workers workers)
        {
            var handshakes = new List<Task>(); // they use the certificate
            for (bool open = true; open;)
            {
                var (socket, source) = await NextAsync().ConfigureAwait(false);
                using (hub.Loop.Enter())
                {
                    open = !hub.Ended;
                    if (socket == null || !open || !hub.HasRoomFor(source))
                    {
                        socket?.Dispose(); // its dialler takes the owner for busy, and tries again
                        continue;
                    }
                    var done = new TaskCompletionSource<bool>(TaskCreationOptions.RunContinuationsAsynchronously);
                    handshakes.RemoveAll(handshake => handshake.IsCompleted);
                    handshakes.Add(done.Task);
                    hub.Accept(source, link => new WebSocketTransport(hub.Loop, workers, link, serving: true, cancel => ShakeHandsAsync(socket, done, cancel)));
                }
            }
            await Task.WhenAll(handshakes).ConfigureAwait(false);
            Dispose();
        }

        // It gives no socket when the port has closed, the dialler has given up, or the process is out of files for now.
        private async Task<(Socket? Socket, string Source)> NextAsync()
        {
            Socket? socket = null;
            try
            {
                socket = await port.AcceptAsync().ConfigureAwait(false);
                socket.NoDelay = true;
                var from = ((IPEndPoint)socket.RemoteEndPoint).Address.MapToIPv6();

                // One home has a whole /64.
                return (socket, Convert.ToBase64String(from.GetAddressBytes(), 0, from.IsIPv4MappedToIPv6 ? 16 : 8));
            }
            catch (Exception e) when (Tasks.IsNetworkFailure(e))
            {
                socket?.Dispose();
                await Task.Delay(PauseAfterFailure).ConfigureAwait(false);
                return (null, "");
            }
        }

        private async Task<HttpConnection> ShakeHandsAsync(Socket socket, TaskCompletionSource<bool> done, CancellationToken cancel)
        {
            using var patience = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            patience.CancelAfter(HandshakeTimeout);
            SslStream? tls = null;
            try
            {
                using (patience.Token.Register(socket.Dispose)) // on Mono, nothing else ends a read
                {
                    tls = new SslStream(new NetworkStream(socket));
                    await tls.AuthenticateAsServerAsync(certificate).ConfigureAwait(false);
                    var connection = new HttpConnection(new Uri(Urls[0]), socket, tls);
                    await UpgradeAsync(connection).ConfigureAwait(false);
                    return connection;
                }
            }
            catch
            {
                socket.Dispose();
                tls?.Dispose();
                throw;
            }
            finally
            {
                done.SetResult(true);
            }
        }

        private static async Task UpgradeAsync(HttpConnection connection)
        {
            string request = await connection.ReadHeadAsync().ConfigureAwait(false), key = connection.Header("Sec-WebSocket-Key");
            if (request != $"GET {Path} HTTP/1.1" || key == "" || connection.Header("Sec-WebSocket-Version") != "13")
            {
                string[] refusal = { "HTTP/1.1 426 Upgrade Required", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Connection: close" };
                await connection.WriteAsync(refusal, Array.Empty<byte>()).ConfigureAwait(false);
                throw new IOException($"the request is not for a WebSocket at {Path}");
            }
            string[] reply = { "HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: Upgrade", $"Sec-WebSocket-Accept: {WebSocketDialer.AcceptFor(key)}" };
            await connection.WriteAsync(reply).ConfigureAwait(false);
        }
    }
}
