using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading.Tasks;
using Culvert.Net;
using Culvert.Regions;

namespace Culvert.Tests.Live
{
    /// <summary>Finding a region, at a real broker and relay.</summary>
    internal static class FindingRegions
    {
        private static RegionQuery Query => new() { BrokerUrl = Server.Url, BrokerPin = Server.Pin };

        public static async Task TheBrokerAgreesWithTheReport()
        {
            using var client = new CulvertClient();
            var report = await client.FindRegionAsync(Query);
            Check.Equal(report.Regions.Single().Id, report.Best);
            using var broker = new BrokerClient(Server.Url, Server.Pin, allowPlaintext: false);
            var request = new Dictionary<string, object> { ["players"] = new[] { Json.Parse(report.Measurements.ToJson()) } };
            Check.Equal(report.Best, (await broker.CallAsync("POST", "/v1/regions/best", null, request, default))["best"].Text);
        }

        public static async Task EitherKindOfProbeReachesTheRelayAlone()
        {
            using var client = new CulvertClient();
            var probe = (await client.FindRegionAsync(Query)).Regions.Single().Probe;
            foreach (string without in new[] { "udp", "http" })
            {
                var region = new Region(Json.Parse($"{{\"probe\":{Json.Write(probe.With(without, ""))}}}"));
                // A busy machine can use up one try's second.
                await Player.UntilAsync(() => Prober.MeasureAsync(region, client.Network.Workers, default).Result.Usable, $"the relay answers with no {without}");
            }
        }

        public static void DisposingTheClientEndsTheSearch()
        {
            var client = new CulvertClient();
            var search = client.FindRegionAsync(Query);
            client.Dispose();
            Check.Throws<OperationCanceledException>(() => search.GetAwaiter().GetResult());
            Check.Throws<ObjectDisposedException>(() => client.FindRegionAsync(Query));
        }
    }
}
