using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Tests.Live
{
    /// <summary>One player sends a voice and hears eight, which come from a second process.</summary>
    internal static class Benchmarks
    {
        private const int Speakers = 8, Frames = 500;

        private static readonly byte[] Voice = new byte[100];

        public static async Task Speak()
        {
            var players = await Task.WhenAll(Enumerable.Range(0, Speakers).Select(i => Player.JoinAsync("bench", $"speaker{i}")));
            Console.WriteLine("speaking");
            var input = Task.Run(Console.ReadLine);
            for (var clock = new Pace(); !input.IsCompleted; clock.Wait())
            {
                Array.ForEach(players, player => player.Pipe.Broadcast(Voice, Delivery.Unreliable));
            }
            Array.ForEach(players, player => player.Dispose());
        }

        public static async Task Listen()
        {
            using var client = new CulvertClient();
            var pipe = await client.JoinAsync(await Server.TicketAsync("bench", "listener"));
            await Player.UntilAsync(() => pipe.Stats.Sealed, "the sealed path is up");
            int heard = 0;
            pipe.Received += e => heard += e.Data.Length / Voice.Length;
            var polls = new List<long>(Frames);
            var clock = new Pace();
            long Run()
            {
                heard = 0;
                long before = Allocated();
                for (polls.Clear(); polls.Count < Frames; clock.Wait())
                {
                    pipe.Broadcast(Voice, Delivery.Unreliable);
                    long start = Stopwatch.GetTimestamp();
                    client.Poll();
                    polls.Add(Stopwatch.GetTimestamp() - start);
                }
                return Allocated() - before;
            }
            Run(); // fills the pools, and lets the compiler finish
            ulong datagrams = Datagrams(pipe);
            long bytes = Run();
            Console.WriteLine($"Datagrams per frame: {(double)(Datagrams(pipe) - datagrams) / Frames:F2}");
            polls.Sort();
            Console.WriteLine($"Bytes per frame: {(double)bytes / Frames:F1}");
            Console.WriteLine($"Heard per frame: {(double)heard / Frames:F2}");
            Console.WriteLine($"HMAC bytes per datagram: {HmacCost()}");
            Console.WriteLine($"Poll p50 us: {polls[Frames / 2] * 1e6 / Stopwatch.Frequency:F1}");
            Console.WriteLine($"Poll p99 us: {polls[Frames * 99 / 100] * 1e6 / Stopwatch.Frequency:F1}");
        }

        // By every thread. Mono cannot say, so it counts how often a nursery of the size that the Go benchmark sets has filled.
#if NET
        private static long Allocated() => GC.GetTotalAllocatedBytes(precise: true);
#else
        private static long Allocated() => GC.CollectionCount(0) * (64L << 10);
#endif

        // Both ways, by the ciphers' counters.
        private static ulong Datagrams(Pipe pipe)
        {
            static object Field(object of, string name) => of.GetType().GetField(name, BindingFlags.NonPublic | BindingFlags.Instance).GetValue(of);
            var path = pipe.Membership.Channel.Connection.Link.Path;
            return (ulong)Field(Field(path, "sealer"), "highest") + (ulong)Field(Field(path, "opener"), "highest");
        }

        private static long HmacCost()
        {
            using var hmac = new System.Security.Cryptography.HMACSHA256(new byte[32]);
            byte[] input = new byte[160], tag = new byte[32];
            long before = Allocated();
            int count = Enumerable.Range(0, 10_000).Count(i => hmac.TryComputeHash(input, tag, out _));
            return (Allocated() - before) / count;
        }

        private sealed class Pace
        {
            private readonly Stopwatch clock = Stopwatch.StartNew();
            private long due;

            public void Wait() => Thread.Sleep((int)Math.Max((due += 20) - clock.ElapsedMilliseconds, 0));
        }
    }
}
