using System;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Net
{
    /// <summary>
    /// The socket under a sealed path. It has a thread of its own, so that voice never waits for the pool. If the relay's port cannot be
    /// reached, the path stays down and the stream carries everything.
    /// </summary>
    internal sealed class UdpSocket : IDatagrams
    {
        private const int ReceiveBuffer = 256 << 10;

        // Closing a socket does not wake its reader on every runtime, so the reader looks up this often.
        private const int PollMicroseconds = 100_000;

        private readonly Loop loop;
        private readonly SealedPath path;
        private readonly CancellationTokenSource closing = new();
        private Socket? socket;

        public UdpSocket(Loop loop, Workers workers, SealedPath path, Func<CancellationToken, Task<IPEndPoint>> resolve)
        {
            (this.loop, this.path) = (loop, path);
            workers.StartThread("Culvert datagrams", () => Run(resolve));
        }

        public bool IsOpen => socket != null;

        // Arrays and a connected socket are what Mono sends and receives without allocating.
        public void Send(byte[] datagram, int size) => socket?.Send(datagram, 0, size, SocketFlags.None, out _);

        public void Dispose()
        {
            socket = null;
            closing.CancelSoon();
        }

        private void Run(Func<CancellationToken, Task<IPEndPoint>> resolve)
        {
            Socket? opened = null;
            try
            {
                var relay = resolve(closing.Token).GetAwaiter().GetResult();
                opened = new Socket(relay.AddressFamily, SocketType.Dgram, ProtocolType.Udp) { ReceiveBufferSize = ReceiveBuffer };
                opened.Connect(relay);
                opened.Blocking = false;
                Use(opened);
                Read(opened);
            }
            catch (Exception e) when (Tasks.IsNetworkFailure(e))
            {
                // The link's statistics show that there is no sealed path.
            }
            finally
            {
                Use(null);
                opened?.Dispose();
            }
        }

        private void Use(Socket? opened)
        {
            using (loop.Enter())
            {
                socket = opened;
            }
        }

        private void Read(Socket from)
        {
            byte[] datagram = new byte[SealedCipher.MaxSize + 1];
            while (!closing.IsCancellationRequested)
            {
                // An error here is the echo of an earlier datagram that found the port closed.
                if (from.Poll(PollMicroseconds, SelectMode.SelectRead) && from.Receive(datagram, 0, datagram.Length, SocketFlags.None, out _) is > 0 and int size)
                {
                    using (loop.Enter())
                    {
                        path.Receive(datagram.AsSpan(0, size));
                    }
                }
            }
        }
    }
}
