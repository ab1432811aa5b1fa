using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Regions
{
    /// <summary>Times UDP probes to one relay. It has a thread of its own, since a wait for the pool would count as distance.</summary>
    internal sealed class UdpProbe
    {
        // A path that loses 5% loses two of ten in one look out of twelve, so loss counts only when a recount shows it too.
        private const int FirstProbes = 10, FirstSpacingMs = 10, RecountProbes = 100, RecountSpacingMs = 3;

        // How much longer than the slowest reply so far a probe may take before it is called lost.
        private const int LatenessMs = 50;

        private const int CancelCheckMs = 20, HeaderSize = 4, PacketSize = 16;
        private const byte Request = 0x08, Reply = 0x09;

        private readonly Stopwatch clock;
        private readonly Action onReply;
        private readonly CancellationToken cancel;

        private UdpProbe(Stopwatch clock, Action onReply, CancellationToken cancel) => (this.clock, this.onReply, this.cancel) = (clock, onReply, cancel);

        private double NowMs => clock.Elapsed.TotalMilliseconds;

        /// <summary>Whatever goes wrong, the sample is empty and HTTP has its turn.</summary>
        public static async Task<Sample> RunAsync(string address, Workers workers, Stopwatch clock, Action onReply, CancellationToken cancel)
        {
            if (!Uri.TryCreate($"udp://{address}", UriKind.Absolute, out var url) || url.Port <= 0)
            {
                return new Sample();
            }
            try
            {
                using var resolving = CancellationTokenSource.CreateLinkedTokenSource(cancel);
                resolving.CancelAfter(Prober.Left(clock));
                var relay = new IPEndPoint((await Dialer.ResolveAsync(url.IdnHost, resolving.Token).ConfigureAwait(false))[0], url.Port);
                return await workers.RunOnThread("Culvert probes", () => new UdpProbe(clock, onReply, cancel).Run(relay)).ConfigureAwait(false);
            }
            catch (Exception e) when (e is ArgumentException || Tasks.IsNetworkFailure(e))
            {
                return new Sample();
            }
        }

        private static string Key(byte[] packet) => Convert.ToBase64String(packet, 1, PacketSize - 1);

        private Sample Run(IPEndPoint relay)
        {
            using var socket = new Socket(relay.AddressFamily, SocketType.Dgram, ProtocolType.Udp);
            socket.Connect(relay);
            socket.Blocking = false;
            var first = Send(socket, FirstProbes, FirstSpacingMs);
            bool recount = first.Answered && first.Loss > 0 && Prober.Left(clock).TotalMilliseconds >= (RecountProbes * RecountSpacingMs) + LatenessMs;
            return recount && Send(socket, RecountProbes, RecountSpacingMs) is { Answered: true } second ? second : first;
        }

        // It returns when every probe has been answered or is overdue. Tags are random, so a doubled or late reply matches nothing.
        private Sample Send(Socket socket, int probes, int spacingMs)
        {
            var sample = new Sample();
            var unanswered = new Dictionary<string, double>();
            byte[] request = new byte[PacketSize], reply = new byte[1500];
            (request[0], request[1], request[2], request[3]) = (Request, (byte)'C', (byte)'V', (byte)'P');
            double started = NowMs, lastSent = started;
            while ((sample.Sent < probes || unanswered.Count > 0) && !cancel.IsCancellationRequested)
            {
                // The times are fixed from the start, since Windows wakes a thread only every 16 ms.
                double due = sample.Sent < probes ? started + (sample.Sent * spacingMs)
                    : sample.Answered ? lastSent + sample.RoundTripsMs.Max() + LatenessMs : Prober.PatienceMs;
                if (socket.Poll((int)(Math.Clamp(Math.Ceiling(due - NowMs), 0, CancelCheckMs) * 1000), SelectMode.SelectRead)
                    && socket.Receive(reply, 0, reply.Length, SocketFlags.None, out _) >= PacketSize && reply[0] == Reply && unanswered.Remove(Key(reply), out double sent))
                {
                    sample.RoundTripsMs.Add(NowMs - sent);
                    onReply();
                }
                else if (NowMs >= due && sample.Sent == probes)
                {
                    break;
                }
                else if (NowMs >= due)
                {
                    Array.Copy(Guid.NewGuid().ToByteArray(), 0, request, HeaderSize, PacketSize - HeaderSize);
                    unanswered[Key(request)] = lastSent = NowMs;
                    sample.Sent++;
                    socket.Send(request, 0, PacketSize, SocketFlags.None, out _); // a failure is one more lost probe
                }
            }
            return sample;
        }
    }
}
