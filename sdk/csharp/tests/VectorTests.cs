using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text;
using System.Text.RegularExpressions;
using Culvert.Tests.Scripted;
using Culvert.Wire;

namespace Culvert.Tests
{
    /// <summary>The bytes that the protocol's page shows.</summary>
    internal static class VectorTests
    {
        private static readonly string Manual = File.ReadAllText(Path.Combine(Program.Repository, "docs/pipe-protocol.md"));

        // Each frame's fields: a number, text, a cause, or raw bytes to the end or of a nonce.
        private static readonly Dictionary<FrameType, string> Fields = new()
        {
            [FrameType.Close] = "c",
            [FrameType.PathKeys] = "r",
            [FrameType.Challenge] = "r",
            [FrameType.Join] = "nnnxt",
            [FrameType.Joined] = "nnnnt",
            [FrameType.Ended] = "nc",
            [FrameType.MemberJoined] = "nnntnnnnnt",
            [FrameType.Hearing] = "nntntttn",
            [FrameType.MemberLeft] = "nnt",
            [FrameType.Block] = "nnt",
            [FrameType.Refused] = "nc",
            [FrameType.MemberAway] = "nnt",
            [FrameType.StreamOpen] = "nnnt",
            [FrameType.StreamData] = "nr",
            [FrameType.SharedData] = "nnnnr",
            [FrameType.StreamClose] = "nc",
            [FrameType.Signal] = "r",
        };

        internal static List<byte[]> Examples { get; } =
            Regex.Matches(Manual.Split("## Examples")[1], @"\| `([0-9a-f ]+)` \|").Select(match => Script.FromHex(match.Groups[1].Value)).ToList();

        public static void EveryExampleIsReadAndWrittenBack()
        {
            Check.That(Examples.Count > 30, "the page has lost its examples");
            foreach (byte[] example in Examples)
            {
                ReadOnlySpan<byte> rest = example;
                Check.That(Frame.TryTake(ref rest, out var type, out var body) && rest.IsEmpty && Frame.IsKnown(type), $"{Script.Hex(example)} is not one frame");
                Check.Equal(Script.Hex(example), Script.Hex(Rewrite(type, body).Span));
            }
        }

        public static void AClientHearsTheExamplesHoweverTheStreamIsCut()
        {
            byte[] stream = Script.FromHex("02020100 14080101 03045a6fc3ab 110a01020280801003 78797a 2007010400010168 69 2007010000010168 69 15070101046c656674");
            foreach (int size in new[] { 1, 2, 7, stream.Length })
            {
                using var runner = new Runner().Play("join", "client Hello ...", "client Join ...");
                for (int at = 0; at < stream.Length; at += size)
                {
                    runner.Relay.Say(stream.Skip(at).Take(size).ToArray());
                }
                runner.Play("result ok", "event joined Zoë", "event message Zoë reliable hihi 0 0", "event left Zoë");
            }
        }

        public static void SealedDatagramsMatchThePage()
        {
            string[] Row(string name) => Regex.Match(Manual, $@"\| {name} \| `(.*)` \| `(.*)` \|").Groups.Cast<Group>().Skip(1).Select(group => group.Value.Replace(" ", "")).ToArray();
            foreach (var (column, direction, counter) in new[] { (0, SealedCipher.ToRelay, 1UL), (1, SealedCipher.ToClient, 0x102UL) })
            {
                using SealedCipher sealer = Cipher(direction), opener = Cipher(direction);
                byte[] datagram = new byte[SealedCipher.MaxSize];
                datagram = datagram.Take(sealer.Seal(counter, Script.FromHex(Row("Frames")[column]), datagram)).ToArray();
                Check.Equal(Row("Datagram")[column], Script.Hex(datagram));
                for (int i = 0; i < datagram.Length; i++)
                {
                    Check.That(!opener.TryOpen(datagram.Select((b, at) => (byte)(at == i ? b ^ 1 : b)).ToArray(), out _), $"byte {i} can be altered");
                    Check.That(!opener.TryOpen(datagram.Take(i).ToArray(), out _), $"{i} bytes pass for the whole");
                }
                Check.That(opener.TryOpen(datagram.ToArray(), out var frames) && Script.Hex(frames) == Row("Frames")[column], "it does not open");
                Check.That(!opener.TryOpen(datagram, out _), "it opens twice");
            }
        }

        internal static SealedCipher Cipher(byte direction) => new(direction, Script.FromHex("a0a1a2a3a4a5a6a7"), Enumerable.Range(0, 32).Select(i => (byte)i).ToArray());

        private static FrameWriter Rewrite(FrameType type, ReadOnlySpan<byte> body)
        {
            var writer = new FrameWriter();
            if (type == FrameType.Data)
            {
                var data = DataFrame.Parse(body);
                Check.That(data.Channel == 1 && Encoding.UTF8.GetString(data.Payload) is "hi" or "", "Data is misread");
                data.WriteTo(writer);
                return writer;
            }
            var reader = new FrameReader(body);
            writer.Begin(type);
            for (int i = 0; reader.HasMore; i++)
            {
                _ = Fields.GetValueOrDefault(type, "").ElementAtOrDefault(i) switch
                {
                    't' => writer.Text(reader.Text()),
                    'c' => writer.Cause(reader.Cause()),
                    'x' => writer.Raw(reader.Raw(Frame.NonceSize)),
                    'r' => writer.Raw(reader.Raw((ulong)reader.Rest.Length)),
                    _ => writer.Number(reader.Number()),
                };
            }
            writer.End();
            return writer;
        }
    }
}
