using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Regions
{
    /// <summary>Times HTTP requests to one relay, on connections that are already open. TCP turns loss into delay, so it shows none.</summary>
    internal static class HttpProbe
    {
        // One lost packet stalls a connection for much of the time allowed, so the probes are spread over several.
        private const int Connections = 3, ProbesEach = 4;

        public static async Task<Sample> RunAsync(Json probe, Stopwatch clock, CancellationToken cancel)
        {
            var sample = new Sample();
            if (Uri.TryCreate(probe["http"].Text, UriKind.Absolute, out var url) && url.Scheme is "http" or "https")
            {
                string[] hashes = probe["certificateHashes"].Items.Select(hash => hash.Text).ToArray();
                var found = await Task.WhenAll(Enumerable.Range(0, Connections).Select(_ => TimeRequestsAsync(url, hashes, clock, cancel))).ConfigureAwait(false);
                sample.RoundTripsMs.AddRange(found.SelectMany(roundTrips => roundTrips));
                sample.Sent = sample.RoundTripsMs.Count;
            }
            return sample;
        }

        private static async Task<List<double>> TimeRequestsAsync(Uri url, string[] hashes, Stopwatch clock, CancellationToken cancel)
        {
            var roundTripsMs = new List<double>();
            using var deadline = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            try
            {
                var timer = Stopwatch.StartNew();
                deadline.CancelAfter(Prober.Left(clock));
                using var connection = await Dialer.ConnectAsync(url, Pins.OfRelay(hashes), deadline.Token).ConfigureAwait(false);
                using var abort = deadline.Token.Register(connection.Abort);
                while (roundTripsMs.Count < ProbesEach)
                {
                    // Connecting with TLS 1.2 took three round trips.
                    deadline.CancelAfter(Prober.Left(clock, roundTripsMs.Count > 0 ? roundTripsMs.Min() : timer.Elapsed.TotalMilliseconds / 3));
                    timer.Restart();
                    // Only a relay's status counts, so that a proxy's error page is not taken for a region close by.
                    if (await connection.RequestAsync("GET", url.PathAndQuery, Array.Empty<string>()).ConfigureAwait(false) != 204)
                    {
                        break;
                    }
                    roundTripsMs.Add(timer.Elapsed.TotalMilliseconds);
                }
            }
            catch (Exception e) when (e is CulvertException or ArgumentException || Tasks.IsNetworkFailure(e))
            {
                // What was measured before the failure stands.
            }
            return roundTripsMs;
        }
    }
}
