using System;
using System.Linq;
using System.Threading.Tasks;

namespace Culvert.Tests.Hosting
{
    /// <summary>What an owner passes on, and to whom.</summary>
    internal static class ForwardingTests
    {
        public static void ListsLeaveNoGapInAnyonesNumbers()
        {
            foreach (var delivery in new[] { Delivery.Reliable, Delivery.Unreliable, Delivery.Sequenced })
            {
                using var party = new Party();
                Guest bob = party.Join("bob"), carol = party.Join("carol");
                bob.Say("all", delivery);
                bob.Say("one", delivery, "carol");
                bob.Say("both", delivery, "alice", "carol");
                bob.Say("all", delivery);
                party.Run(0.2);
                Check.Equal("bob:all bob:both bob:all", party.Alice.Texts);
                Check.Equal("bob:all bob:one bob:both bob:all", carol.Texts);
                Check.Equal(delivery == Delivery.Reliable ? "0000000" : "1231234", string.Concat(party.Alice.Messages.Concat(carol.Messages).Select(m => m.Sequence)));
                Check.Equal("", bob.Texts);
            }
        }

        public static void LargeMessagesArriveWhole()
        {
            using var party = new Party();
            Guest bob = party.Join("bob"), carol = party.Join("carol");
            foreach (var (delivery, size) in new[] { (Delivery.Reliable, 1 << 20), (Delivery.Sequenced, 256 << 10), (Delivery.Unreliable, 1001) })
            {
                byte[] data = Noise(size);
                bob.Pipe.Send(data, delivery, "carol");
                party.Until(() => carol.Messages.Count > 0, within: 5);
                Check.That(carol.Messages.Single().Data.SequenceEqual(data), $"{delivery} differs");
                carol.Messages.Clear();
            }
            Check.Equal("", party.Alice.Texts);
        }

        public static void BlocksAndPermissionsHoldInTheHub()
        {
            using var party = new Party();
            Guest bob = party.Join("bob"), deaf = party.Join("deaf", m => m.Receive = false), mute = party.Join("mute", m => m.Send = false);

            // These two clients do not keep to the rules themselves.
            mute.Pipe.Membership.Permissions |= Permissions.Send;
            bob.Pipe.Block("alice");
            bob.Pipe.Membership.Blocked.Clear();
            party.Run(0.1);
            foreach (var delivery in new[] { Delivery.Unreliable, Delivery.Reliable })
            {
                mute.Say("x", delivery);
                party.Alice.Say("y", delivery);
            }
            Check.Fails(Reasons.Refused, "no streams", () => party.Await(party.Alice.Pipe.OpenStreamAsync("bob", "map")));
            Check.Fails(Reasons.NotPermitted, "\"send\"", () => party.Await(mute.Pipe.OpenStreamAsync("bob", "map")));
            Check.Equal(("", "", "", "alice:y alice:y"), (party.Alice.Texts, bob.Texts, deaf.Texts, mute.Texts));
            mute.Saw("Refused not_permitted");
        }

        public static void ARateDropsUnreliableDataAndPacesReliable()
        {
            using var party = new Party();
            var bob = party.Join("bob", m => m.BytesPerSecond = 10_000);
            Repeat(30, () => bob.Pipe.Broadcast(new byte[500], Delivery.Unreliable));
            party.Run(2);
            Check.That(party.Alice.Messages.Count is >= 20 and <= 22, $"{party.Alice.Messages.Count} came");
            bob.Saw("Refused rate_limited");
            double start = party.Clock.Now;
            bob.Pipe.Broadcast(new byte[100_000]);
            party.Await(bob.Pipe.FlushAsync());
            Check.That(party.Clock.Now - start is > 8 and < 11, $"it took {party.Clock.Now - start} s");
        }

        public static void AStreamBetweenObserversFollowsItsReader()
        {
            using var party = new Party();
            Guest bob = party.Join("bob"), carol = party.Join("carol");
            var (near, far) = Connect(party, bob, carol);
            byte[] data = Noise(3 << 20), got = new byte[data.Length + 1];
            var writing = near.WriteAsync(data, 0, data.Length, default);
            party.Run(10);
            Check.That(!writing.IsCompleted, "the hub took all that nobody reads");
            int count = 0;
            while (count < 2 << 20)
            {
                count += party.Await(far.ReadAsync(got, count, got.Length - count, default));
            }
            party.Await(writing);
            near.Dispose();
            for (int read = 1; read > 0; count += read)
            {
                read = party.Await(far.ReadAsync(got, count, got.Length - count, default));
            }
            Check.That(got.Take(count).SequenceEqual(data), "the stream differs");
        }

        public static void StreamsAreLimitedAndEndWithABlockOrAConnection()
        {
            using var party = new Party();
            Guest bob = party.Join("bob"), carol = party.Join("carol");
            var (near, _) = Connect(party, bob, party.Alice);
            Repeat(15, () => bob.Pipe.OpenStreamAsync("alice", "more"));
            Check.Fails(Reasons.LimitReached, "16 to one", () => party.Await(bob.Pipe.OpenStreamAsync("alice", "more")));
            party.Alice.Pipe.Block("bob");
            Check.Fails(Reasons.Refused, "no streams", () => party.Await(Read(near)));
            (near, _) = Connect(party, bob, carol);
            carol.Cut();
            Check.Fails(Reasons.NoSuchMember, "lost its connection", () => party.Await(Read(near)));
        }

        public static void ASlowMemberPacesItsOnlySender()
        {
            using var party = new Party();
            Guest bob = party.Join("bob"), carol = party.Join("carol");
            bob.Down.BytesPerSecond = 100 << 10;
            var sends = Enumerable.Range(0, 24).Select(_ => party.Alice.Pipe.SendAsync(new byte[256 << 10], new[] { "bob" })).ToList();
            party.Run(2);
            carol.Say("not behind the bulk");
            party.Until(() => bob.Messages.Exists(m => m.From == "carol"), within: 1);
            Check.That(party.Owner.Hub.QueuedBytes < 3 << 20 && !sends[^1].IsCompleted, $"the hub holds {party.Owner.Hub.QueuedBytes}");
            party.Until(() => bob.Messages.Count == 25, within: 120);
            bob.SawNo("Reconnecting");
        }

        public static void AMemberFarBehindDoesNotHoldUpTheOthers()
        {
            using var party = new Party();
            Guest bob = party.Join("bob"), carol = party.Join("carol");
            bob.Polls = false;
            Repeat(32, () => party.Alice.Pipe.BroadcastAsync(new byte[256 << 10]));
            party.Until(() => carol.Messages.Count == 32, within: 8);
            carol.Saw("Left bob slow_receiver");
        }

        public static void AMemberThatNeverAcknowledgesIsSentAway()
        {
            using var party = new Party();
            var bob = party.Join("bob");
            bob.Pipe.Membership.Received = ulong.MaxValue; // so that it counts the next message as none
            party.Alice.Say("hello");
            party.Run(31);
            party.Alice.Saw("Away bob slow_receiver");
        }

        public static void AnOwnerStuckInASceneLoadLosesNothing()
        {
            using var party = new Party();
            var bob = party.Join("bob");
            party.Alice.Polls = false;
            Repeat(24, () => bob.Pipe.BroadcastAsync(new byte[256 << 10]));
            party.Run(20);
            party.Alice.Polls = true;
            party.Until(() => party.Alice.Messages.Count == 24);
            party.Alice.SawNo("Gap");
            bob.Saw("Away alice slow_receiver");
        }

        private static Task<int> Read(PipeStream stream) => stream.ReadAsync(new byte[1], 0, 1, default);

        private static (PipeStream, PipeStream) Connect(Party party, Guest from, Guest to)
        {
            var opening = from.Pipe.OpenStreamAsync(to.Name, "map");
            party.Run(0.1);
            to.Offers[^1].Accept();
            return (party.Await(opening), to.Offers[^1]);
        }

        private static void Repeat(int times, Action action) => Enumerable.Range(0, times).ToList().ForEach(_ => action());

        private static byte[] Noise(int size)
        {
            byte[] data = new byte[size];
            new Random(size).NextBytes(data);
            return data;
        }
    }
}
