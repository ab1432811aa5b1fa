using System;
using System.Linq;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Tests.Live
{
    /// <summary>Two players exchange numbered reliable messages, while a Go test does things to their relay.</summary>
    internal static class Faults
    {
        /// <summary>Each line of input is "reset", or says that the test has done something. Both players must then rejoin, and go on.</summary>
        public static async Task NoReliableMessageIsLost()
        {
            using Player alice = await Player.JoinAsync("faults", "alice"), bob = await Player.JoinAsync("faults", "bob");
            await alice.NextAsync(EventKind.Joined);
            Tally[] both = { new(alice.Pipe, "bob"), new(bob.Pipe, "alice") };
            Task RunUntil(Func<bool> done, string what, bool sending = true) => Player.UntilAsync(() =>
            {
                Array.ForEach(both, tally => tally.Step(sending));
                return done();
            }, what);

            for (int faults = 0; ; faults++)
            {
                await RunUntil(() => both.All(tally => tally.Rejoins >= faults), "both have rejoined");
                int heard = both.Max(tally => tally.Heard);
                await RunUntil(() => both.All(tally => tally.Heard > heard + 100), "messages flow");
                Console.WriteLine($"flowing after {faults} faults");
                var line = Task.Run(Console.ReadLine);
                await RunUntil(() => line.IsCompleted, "the test goes on");
                if (await line == null)
                {
                    break;
                }
                if (await line == "reset")
                {
                    Array.ForEach(new[] { alice.Pipe, bob.Pipe }, Reset);
                }
            }
            await RunUntil(() => both[0].Heard == both[1].Sent && both[1].Heard == both[0].Sent, "all have arrived", sending: false);
            await Task.WhenAll(alice.Pipe.FlushAsync(), bob.Pipe.FlushAsync());
            Console.WriteLine($"{both.Sum(tally => tally.Heard)} messages arrived");
        }

        /// <summary>Closes the socket under a pipe, with whatever is on its way.</summary>
        internal static void Reset(Pipe pipe)
        {
            HttpConnection connection;
            using (pipe.Membership.Loop.Inspect())
            {
                connection = ((WebSocketTransport)pipe.Membership.Channel.Connection.Link.Transport).Connection;
            }
            connection.Abort();
        }

        private sealed class Tally
        {
            private readonly Pipe pipe;
            private readonly string other;

            public Tally(Pipe pipe, string other)
            {
                (this.pipe, this.other) = (pipe, other);
                pipe.Received += e =>
                {
                    Check.That(e.Kind is not (EventKind.Gap or EventKind.Left or EventKind.Closed), $"{e.Kind}: {e.Error?.Message}");
                    Rejoins += e.Kind == EventKind.Rejoined ? 1 : 0;
                    Check.That(e.Kind != EventKind.Message || e.Data.SequenceEqual(Message(Heard++)), $"message {Heard - 1} is lost, doubled or damaged");
                };
            }

            public int Sent { get; private set; }

            public int Heard { get; private set; }

            public int Rejoins { get; private set; }

            public void Step(bool sending)
            {
                for (int i = 0; i < 2 && sending; i++)
                {
                    if (Sent % 3 == 0)
                    {
                        pipe.Send(Message(Sent++), Delivery.Reliable, other);
                    }
                    pipe.Broadcast(Message(Sent++));
                }
                pipe.Poll();
            }

            private static byte[] Message(int number) => BitConverter.GetBytes(number).Concat(new byte[number % 100 == 0 ? 30_000 : 40]).ToArray();
        }
    }
}
