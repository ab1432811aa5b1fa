using System;
using System.Linq;
using Culvert.Net;
using Culvert.Tests.Scripted;

namespace Culvert.Tests
{
    /// <summary>Damaged input may close a connection or be refused, but throws nothing else. CULVERT_TEST_FUZZ_ROUNDS makes it run longer.</summary>
    internal static class MutationTests
    {
        internal static readonly int Rounds = int.TryParse(Environment.GetEnvironmentVariable("CULVERT_TEST_FUZZ_ROUNDS"), out int rounds) ? rounds : 1500;

        public static void DamagedFramesCloseTheConnectionAndNeverTheGame()
        {
            var frames = Runner.Scenarios.Values.SelectMany(steps => steps).Where(step => step.StartsWith("relay ", StringComparison.Ordinal)).Distinct()
                .Select(step => Script.Frame(step.Split(' ').Skip(1).ToArray())).Concat(VectorTests.Examples).ToList();
            int closed = 0;
            for (int seed = 0; seed < Rounds; seed++)
            {
                var random = new Random(seed);
                using var runner = new Runner().Play(seed % 2 == 0 ? "after joining with resumption" : "after joining", "send reliable a", "send reliable b bob", "open bob map");
                for (int i = 0; i < 12 && runner.Pipe.Error == null; i++)
                {
                    byte[] frame = frames[random.Next(frames.Count)];
                    runner.Network.Connections[^1].Say(random.Next(3) == 0 ? Mutate(random, frame) : frame);
                    runner.Network.Advance(random.NextDouble() / 4);
                    runner.Client.Poll();
                }
                closed += runner.Pipe.Error?.Reason == Reasons.Protocol ? 1 : 0;
            }
            Check.That(closed > Rounds / 10 && closed < Rounds, $"{closed} of {Rounds} closed as protocol errors");
        }

        public static void DamagedTicketsAreReadOrRefused()
        {
            const string Text = "{\"token\":\"a\\u00e9\\n\",\"n\":[-1.5e3,true,null],\"relay\":{\"certificateHashes\":[],\"endpoints\":[{\"transport\":\"websocket\",\"url\":\"wss://[::1]:1/v1\"}]}}";
            int refused = 0;
            for (int seed = 0; seed < Rounds; seed++)
            {
                try
                {
                    var ticket = Ticket.Parse(new string(Mutate(new Random(seed), Text.Select(c => (byte)c).ToArray()).Select(b => (char)b).ToArray()));
                    Check.Equal(ticket.ToJson(), Ticket.Parse(ticket.ToJson()).ToJson());
                    _ = new WebSocketDialer(ticket);
                }
                catch (CulvertException e) when (e.Reason == Reasons.TicketInvalid)
                {
                    refused++;
                }
            }
            Check.That(refused > Rounds / 10 && refused < Rounds, $"{refused} of {Rounds} were refused");
        }

        public static void DamagedCertificatesMatchNoPin()
        {
            // The least that has a key in its place, which is the last six bytes.
            byte[] certificate = Script.FromHex("308118 3016 a003020102 020101 3000 3000 3000 3000 3004deadbeef");
            var pins = Pins.OfBroker(Pins.Hash(Script.FromHex("3004deadbeef")).ToUpperInvariant());
            Check.That(pins.Accept(certificate), "the key is not found");
            for (int seed = 0; seed < Rounds; seed++)
            {
                byte[] damaged = Mutate(new Random(seed), certificate);
                Check.That(!pins.Accept(damaged) || Script.Hex(damaged).Contains("3004deadbeef"), $"{Script.Hex(damaged)} matches");
            }
        }

        internal static byte[] Mutate(Random random, byte[] bytes)
        {
            var changed = bytes.ToList();
            int at = random.Next(changed.Count);
            byte value = random.Next(2) == 0 ? (byte)random.Next(256) : new byte[] { 0, 1, 2, 0x7f, 0x80, 0xff }[random.Next(6)];
            switch (random.Next(5))
            {
                case 0:
                    changed.Insert(at, value);
                    break;
                case 1:
                    changed.RemoveAt(at);
                    break;
                default:
                    changed[at] = value;
                    break;
            }
            return changed.ToArray();
        }
    }
}
