using System;
using System.Diagnostics;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Regions
{
    /// <summary>Measures the path to a region. It prefers UDP, which alone shows loss.</summary>
    internal static class Prober
    {
        /// <summary>How long a region has to answer at all. One that answers gets a round trip more.</summary>
        public const double PatienceMs = 950;

        // It spares most relays the handshakes of HTTP, and leaves time for them on a path of 375 ms.
        private const int UdpHeadStartMs = 200;

        /// <summary>An answer by either means ends the wait for the other. Cancelling gives what has been found so far.</summary>
        public static async Task<Measurement> MeasureAsync(Region region, Workers workers, CancellationToken cancel)
        {
            var clock = Stopwatch.StartNew();
            using var stopUdp = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            using var stopHttp = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            var udp = UdpProbe.RunAsync(region.Probe["udp"].Text, workers, clock, () => stopHttp.CancelAfter(0), stopUdp.Token);
            await Task.WhenAny(udp, Task.Delay(UdpHeadStartMs, stopHttp.Token)).ConfigureAwait(false);
            var overHttp = stopHttp.IsCancellationRequested ? new Sample() : await HttpProbe.RunAsync(region.Probe, clock, stopHttp.Token).ConfigureAwait(false);
            if (overHttp.Answered && !stopHttp.IsCancellationRequested)
            {
                stopUdp.Cancel();
            }
            var overUdp = await udp.ConfigureAwait(false);
            return (overUdp.Answered ? overUdp : overHttp).Summarise(region.Id);
        }

        /// <summary>What is left of the patience, with so much added.</summary>
        public static TimeSpan Left(Stopwatch clock, double extraMs = 0) => TimeSpan.FromMilliseconds(Math.Max(PatienceMs + extraMs - clock.Elapsed.TotalMilliseconds, 0));

        public static async Task<Measurements> MeasureAsync(Region[] regions, Workers workers, CancellationToken cancel)
        {
            var paths = await Task.WhenAll(regions.Select(region => MeasureAsync(region, workers, cancel))).ConfigureAwait(false);
            cancel.ThrowIfCancellationRequested();
            return new Measurements(paths);
        }
    }
}
