using System;
using System.Collections.Generic;
using System.Linq;

namespace Culvert.Tests.Hosting
{
    /// <summary>Members who lose their connections to an owner. CULVERT_TEST_FUZZ_ROUNDS makes the seeded tests run longer.</summary>
    internal static class ResumptionTests
    {
        public static void AMemberWhoIsAwayHearsOneWhoLeftMeanwhile()
        {
            using var party = new Party();
            Guest bob = party.Join("bob"), carol = party.Join("carol");
            TakeOffline(party, bob);
            carol.Say("hello");
            var flushed = carol.Pipe.FlushAsync();
            party.Run(1);
            Check.That(!flushed.IsCompleted, "it was delivered to a member who is away");
            carol.Pipe.Dispose();
            party.Run(3);
            bob.Offline = false;
            party.Until(() => bob.Events.Contains("Left carol left"));
            Check.Equal("carol:hello", bob.Texts);
            bob.SawNo("Gap");
            party.Alice.Saw("Back bob");
        }

        public static void MessagesThatAReplacedMemberLeftBehindAreReportedLost()
        {
            using var party = new Party();
            Guest bob = party.Join("bob"), carol = party.Join("carol");
            TakeOffline(party, bob);
            carol.Say("old");
            party.Run(0.1);
            party.Join("carol").Say("new");
            bob.Offline = false;
            party.Until(() => bob.Texts != "");
            Check.Equal("carol:new", bob.Texts);
            bob.Saw("Gap carol messages_lost");
        }

        public static void AfterTheHoldAMemberStartsAfreshAndIsToldOfItsLoss()
        {
            using var party = new Party();
            var bob = party.Join("bob");
            bob.Say("unconfirmed");
            TakeOffline(party, bob);
            party.Alice.Say("missed");
            party.Run(28);
            party.Alice.SawNo("Left");
            party.Run(3);
            party.Alice.Saw("Left bob connection_lost");
            bob.Offline = false;
            party.Until(() => bob.Events.Contains("Rejoined"));
            party.Alice.Say("later");
            party.Run(1);
            Check.Equal(("bob:unconfirmed", "alice:later"), (party.Alice.Texts, bob.Texts));
            bob.Saw("Gap alice messages_lost");
        }

        public static void CutsLoseAndRepeatNoReliableMessage() => ForSeeds(MutationTests.Rounds / 100, random =>
        {
            using var party = new Party();
            var all = new[] { party.Alice, party.Join("bob"), party.Join("carol"), party.Join("dan") };
            var owed = all.SelectMany(from => all, (from, to) => (from, to)).ToDictionary(pair => pair, _ => new List<byte[]>());
            for (int step = 0; step < 150; step++, party.Run(random.Next(3) * 0.02))
            {
                var from = all[random.Next(all.Length)];
                if (random.Next(8) == 0 && from != party.Alice)
                {
                    from.Cut(hubNoticesAfter: random.Next(2) * random.NextDouble());
                    continue;
                }
                byte[] data = new byte[random.Next(6) == 0 ? random.Next(40_000) : random.Next(20)];
                random.NextBytes(data);
                bool broadcast = random.Next(2) == 0;
                var recipients = all.Where(to => to != from && (broadcast || random.Next(2) == 0)).ToList();
                recipients.ForEach(to => owed[(from, to)].Add(data));
                _ = broadcast ? from.Pipe.BroadcastAsync(data) : from.Pipe.SendAsync(data, recipients.ConvertAll(to => to.Name));
            }
            Array.ForEach(all, guest => party.Await(guest.Pipe.FlushAsync()));
            foreach (var ((from, to), messages) in owed)
            {
                var got = to.Messages.FindAll(m => m.From == from.Name);
                Check.That(got.Count == messages.Count && got.Zip(messages, (a, b) => a.Data.SequenceEqual(b)).All(same => same), $"{to.Name} got {got.Count} of {from.Name}'s {messages.Count}");
                to.SawNo("Gap");
                to.SawNo("Left");
            }
        });

        public static void DamagedFramesCostOnlyTheirSender()
        {
            int rounds = MutationTests.Rounds / 10, closed = 0;
            ForSeeds(rounds, random =>
            {
                using var party = new Party();
                var bob = party.Join("bob");
                var mallory = party.NewGuest("mallory");
                var joining = mallory.Client.JoinAsync(party.Invite("mallory"));
                mallory.Cut(); // the next connection is damaged from its Hello on
                for (int step = 0; step < 40; step++, party.Run(0.02))
                {
                    mallory.Up.Alter = bytes => random.Next(8) == 0 ? MutationTests.Mutate(random, bytes) : bytes;
                    if (joining.IsCompletedSuccessfully && joining.Result.CanSend)
                    {
                        Act(random, mallory.Pipe == null ? mallory.Hold(joining.Result) : mallory, "bob");
                    }
                    Act(random, bob, "mallory");
                }
                closed += mallory.Pipe?.Error?.Reason == Reasons.Protocol ? 1 : 0;
                bob.Say("still here", Delivery.Reliable, "alice");
                party.Until(() => party.Alice.Texts.Contains("bob:still here"), within: 2);
                Array.ForEach(new[] { "Reconnecting", "Closed" }, bob.SawNo);
                Array.ForEach(new[] { "Reconnecting", "Closed" }, party.Alice.SawNo);
            });
            Check.That(closed > rounds / 10 && closed < rounds, $"{closed} of {rounds} closed as protocol errors");
        }

        private static void Act(Random random, Guest guest, string other)
        {
            var (delivery, data) = ((Delivery)random.Next(3), new byte[random.Next(8) == 0 ? 1100 : random.Next(3)]);
            Action[] actions =
            {
                () => guest.Pipe.Broadcast(data, delivery),
                () => guest.Pipe.Send(data, delivery, other),
                () => guest.Pipe.OpenStreamAsync(other, "s"),
                () => (random.Next(4) == 0 ? guest.Pipe.Block : (Action<string>)guest.Pipe.Unblock)(other),
                () => guest.Offers.LastOrDefault()?.Accept(),
                () => guest.Offers.LastOrDefault()?.WriteAsync(data, 0, data.Length, default),
                () => guest.Offers.FirstOrDefault()?.Dispose(),
            };
            try
            {
                actions[random.Next(actions.Length)]();
            }
            catch (CulvertException)
            {
                // The stream had closed.
            }
        }

        private static void TakeOffline(Party party, Guest guest)
        {
            guest.Offline = true;
            guest.Cut();
            party.Run(0.1);
        }

        private static void ForSeeds(int count, Action<Random> test)
        {
            for (int seed = 0; seed < count; seed++)
            {
                try
                {
                    test(new Random(seed));
                }
                catch (Exception e)
                {
                    throw new InvalidOperationException($"with seed {seed}", e);
                }
            }
        }
    }
}
