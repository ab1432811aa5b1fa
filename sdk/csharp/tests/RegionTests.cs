using System;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Threading.Tasks;
using Culvert.Net;
using Culvert.Regions;

namespace Culvert.Tests
{
    internal static class RegionTests
    {
        private static readonly Region[] Listed = Json.Parse(
            @"[{""id"":""eu""}, {""id"":""us"",""load"":0.9}, {""id"":""full"",""load"":1}, {""id"":""EU""}, {""id"":""far""}]").Items.Select(json => new Region(json)).ToArray();

        public static void LossLoadAndTheCurrentRegionDecide()
        {
            Check.Equal("eu 21, us 171, far 100000", Order(Rank(21, 96, 0.1, "us")));
            Check.Equal("96 ms round trip + 50 ms for 10% loss + 25 ms for being 90% full; the current region, but eu is clearly better", Rank(21, 96, 0.1, "us")[1].Reason);
            Check.Equal("us 35, eu 52, far 100000", Order(Rank(52, 10, 0, "far")));
            Check.Equal("eu 52, us 35, far 100000", Order(Rank(52, 10, 0, "Eu")));
            Check.Equal("us 35, eu 53, far 100000", Order(Rank(53, 10, 0, "eu")));
            Check.Equal("", new RegionReport(Rank(10_001, 5, 1, "eu"), Listed, null).Best);
        }

        public static void NonsenseCountsAsNotReached()
        {
            var parsed = Measurements.Parse(@"{""regions"":[{""id"":""eu"",""rttMs"":21.5}, {""id"":""a""}, {""id"":""b"",""rttMs"":""1""}, {""rttMs"":1,""loss"":[]}, 7]}");
            Check.Equal("True False False False False", string.Join(" ", Measurements.Parse(parsed.ToJson()).Regions.Select(path => path.Usable)));
            Check.Equal(@"{""regions"":[{""id"":""eu"",""rttMs"":-1,""loss"":0.5}]}", new Measurements(new[] { new Measurement("eu", double.NaN, 0.5) }).ToJson());
        }

        public static void OneProbeInTenIsForgiven()
        {
            foreach (var (sent, answered, loss) in new[] { (10, 9, 0), (10, 8, 0.1), (100, 50, 0.4), (10, 0, 1) })
            {
                var sample = new Sample { Sent = sent };
                sample.RoundTripsMs.AddRange(Enumerable.Range(1, answered).Reverse().Select(n => (double)n));
                Check.Equal((answered == 0 ? 0 : (answered + 1) / 2.0, loss), (sample.Summarise("").RttMs, sample.Summarise("").Loss));
            }
        }

        public static async Task ARelayThatIsSilentOrMisnamedIsNotReached()
        {
            using var silent = new UdpClient(new IPEndPoint(IPAddress.Loopback, 0));
            var regions = new[] { $"{{\"udp\":\"{silent.Client.LocalEndPoint}\"}}", @"{""udp"":""::"",""http"":""ftp://127.0.0.1""}", "null" }
                .Select(probe => new Region(Json.Parse($"{{\"probe\":{probe}}}"))).ToArray();
            var workers = new Workers();
            Check.That((await Prober.MeasureAsync(regions, workers, default)).Regions.All(path => path.Loss == 1), "a region was reached");
            workers.Join();
        }

        private static RankedRegion[] Rank(double eu, double us, double usLoss, string current) =>
            Ranker.Rank(Listed, new Measurements(new[] { new Measurement("EU", eu), new Measurement("us", us, usLoss), new Measurement("full", 1) }), current);

        private static string Order(RankedRegion[] ranking) => string.Join(", ", ranking.Select(place => FormattableString.Invariant($"{place.Region} {place.Score}")));
    }
}
