using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Text.RegularExpressions;
using Culvert.Tests.Scripted;
using Culvert.Voice;

namespace Culvert.Tests
{
    internal static class VoiceBufferTests
    {
        private const int Ms = VoiceFrame.Millisecond;

        public static void ThePagesExamplesAreReadAndWritten()
        {
            var rows = Regex.Matches(File.ReadAllText(Path.Combine(Program.Repository, "docs/voice-protocol.md")), @"\| `([0-9a-f ]{14,})` \|");
            string Describe(byte[] bytes)
            {
                byte[] again = new byte[bytes.Length];
                Check.That(VoiceFrame.TryParse(bytes, out var frame) && frame.WriteTo(again) == bytes.Length && again.SequenceEqual(bytes), "it is not written back");
                return $"{frame.Timestamp} {frame.Start} {frame.End} {frame.Samples}";
            }
            Check.Equal("960 True False 960, 4294967295 False True 960", string.Join(", ", rows.Select(row => Describe(Script.FromHex(row.Groups[1].Value)))));
        }

        public static void EverySharedScenarioPasses()
        {
            var arrivals = new List<Arrival>();
            int checks = 0;
            foreach (string line in File.ReadLines(Path.Combine(Program.Repository, "sdk/scenarios/voice/buffer.txt")).Where(line => line != "" && line[0] != '#'))
            {
                string[] words = line.Split(' ');
                long At(int i) => long.Parse(words[i], CultureInfo.InvariantCulture);
                List<Arrival> Within() => arrivals.FindAll(a => a.Spoken >= At(1) * Ms && a.Spoken <= At(2) * Ms);
                long seed = 0;
                long Random(long below) => (seed = seed * 48271 % int.MaxValue) % below;
                switch (words[0])
                {
                    case "=":
                        arrivals.Clear();
                        break;
                    case "speak":
                        arrivals.AddRange(Enumerable.Range(0, (int)At(2)).Select(i => (i, spoken: (At(1) + (20 * i)) * Ms)).Select(each => new Arrival
                        {
                            Spoken = each.spoken,
                            At = each.spoken + (At(3) * Ms),
                            Timestamp = (uint)each.spoken,
                            Start = each.i == 0,
                            End = each.i == At(2) - 1,
                            Packet = new byte[] { 0x48, (byte)(words.Contains("repair") ? 0xc0 : 0x80), 0 },
                        }));
                        break;
                    case "lose":
                        arrivals.RemoveAll(Within().Contains);
                        break;
                    case "repeat":
                        arrivals.AddRange(Within());
                        break;
                    case "delay" or "stall":
                        Within().ForEach(a => a.At = (words[0] == "delay" ? a.At : 0) + (At(3) * Ms));
                        break;
                    case "shift":
                        Within().ForEach(a => a.Timestamp += (uint)(At(3) * Ms));
                        break;
                    case "noise":
                        seed = At(1);
                        arrivals.ForEach(a => a.At += Random(At(2) * Ms));
                        arrivals = arrivals.Where(_ => Random(100) >= At(3)).ToList();
                        break;
                    default:
                        Check.Equal(line, Outcome(arrivals).Single(result => result.StartsWith(words[0], StringComparison.Ordinal)));
                        checks++;
                        break;
                }
            }
            Check.That(checks > 10, "the scenarios are missing");
        }

        private static string[] Outcome(List<Arrival> sent)
        {
            var (arrivals, buffer, words) = (new Queue<Arrival>(sent.OrderBy(a => a.At)), new JitterBuffer(), new List<(string Word, int Run)>());
            long end = -1;
            for (long now = 0; arrivals.Count > 0 || !buffer.IsIdle;)
            {
                while (arrivals.TryPeek(out var a) && a.At <= now)
                {
                    buffer.Push(arrivals.Dequeue().At, new VoiceFrame { Timestamp = a.Timestamp, Start = a.Start, End = a.End, Packet = a.Packet });
                }
                var (action, _, play) = buffer.Pull(now);
                if (action != StepAction.Silence)
                {
                    string word = $"{action}".ToLowerInvariant();
                    words.AddRange(now != end ? new[] { ($"@{now / Ms}", 0), (word, 0) } : words[^1].Word != word ? new[] { (word, 0) } : Array.Empty<(string, int)>());
                    (words[^1], end) = ((word, words[^1].Run + 1), now + play);
                }
                now += play;
            }
            var stats = buffer.Stats;
            return new[]
            {
                "plays " + string.Join(" ", words.Select(each => each.Run == 0 ? each.Word : $"{each.Word}*{each.Run}")),
                $"counts {stats.Decoded} {stats.Repaired} {stats.Concealed} {stats.Skipped} {stats.Dropped} {end}",
            };
        }

        private sealed class Arrival
        {
            public long Spoken, At;
            public uint Timestamp;
            public bool Start, End;
            public byte[] Packet;
        }
    }
}
