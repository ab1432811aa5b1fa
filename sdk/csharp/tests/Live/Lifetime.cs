using System;
using System.IO;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Tests.Live
{
    /// <summary>What only real threads and a real broker show.</summary>
    internal static class Lifetime
    {
        public static async Task AStuckMainThreadHoldsNothingUp()
        {
            using var bob = await Player.JoinAsync("stuck", "bob");
            var ticket = await Server.TicketAsync("stuck", "alice");
            using var client = new CulvertClient();
            SynchronizationContext.SetSynchronizationContext(new StuckContext());
            var joining = client.JoinAsync(ticket);
            SynchronizationContext.SetSynchronizationContext(null);
            var alice = new Player(client, await joining);
            await bob.NextAsync(EventKind.Joined);

            // Her library comes back and acknowledges, though she never polls.
            Faults.Reset(alice.Pipe);
            bob.Pipe.Broadcast(new byte[] { 7 });
            await bob.Pipe.FlushAsync();
            Check.Equal(7, (await alice.NextAsync(EventKind.Message)).Data[0]);
        }

        public static async Task DisposingLeavesNoThread()
        {
            // Linux shows the first 15 bytes of a thread's name.
            static int Threads() => Directory.GetDirectories("/proc/self/task").Count(task => NameOf(task).StartsWith("Culvert ", StringComparison.Ordinal));
            using var bob = await Player.JoinAsync("threads", "bob");
            await Player.UntilAsync(() => bob.Pipe.Stats.Sealed, "the sealed path is up");
            bool visible = Directory.Exists("/proc/self/task");
            Check.That(!visible || Threads() >= 2, "the client's threads cannot be seen");
            bob.Dispose();
            await Player.UntilAsync(() => !visible || Threads() == 0, "the kernel has removed the threads");
            Check.Equal(Reasons.Left, bob.Pipe.Error.Reason);
            Check.Throws<ObjectDisposedException>(() => bob.Client.JoinAsync(Ticket.Parse("{\"token\":\"x\"}")));
        }

        public static async Task AStaleTicketIsReplacedByTheGame()
        {
            var good = await Server.TicketAsync("stale", "alice");
            var stale = Ticket.Parse(System.Text.RegularExpressions.Regex.Replace(good.ToJson(), @"(wss?://[^/]*:)\d+", "${1}1"));
            using var plain = new CulvertClient();
            Check.Fails(Reasons.Unreachable, "check that it runs", plain.JoinAsync(stale));
            using var client = new CulvertClient(new ClientConfig { NewTicket = (old, _) => Server.TicketAsync(old.Match, old.Player) });
            Check.That((await client.JoinAsync(stale)).CanSend, "the pipe is not open");
        }

        private static string NameOf(string task)
        {
            try
            {
                return File.ReadAllText(task + "/comm");
            }
            catch (IOException)
            {
                return ""; // it has just ended
            }
        }

        private sealed class StuckContext : SynchronizationContext
        {
            public override void Post(SendOrPostCallback d, object state)
            {
            }
        }
    }
}
