using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text;

namespace Culvert.Tests.Scripted
{
    /// <summary>The scenarios' notation for frames. It has its own copy of the wire format, so that a mistake in the library's cannot cancel out.</summary>
    internal static class Script
    {
        public static readonly Dictionary<string, byte> Types = new[]
        {
            (0x01, "Hello Welcome Close Ping Pong PathKeys Challenge Wake"),
            (0x10, "Join Joined Leave Ended MemberJoined MemberLeft Credit Block Refused Permitted MemberAway Ack Moving Hearing"),
            (0x20, "Data"),
            (0x30, "StreamOpen StreamAccept StreamData StreamCredit StreamEnd StreamClose SharedData"),
        }.SelectMany(run => run.Item2.Split(' ').Select((name, i) => (name, (byte)(run.Item1 + i)))).ToDictionary(type => type.name, type => type.Item2);

        public static byte[] Frame(IReadOnlyList<string> words) =>
            Counted(Encode(words.Skip(1))).Prepend(Types.TryGetValue(words[0], out byte type) ? type : Encode(words.Take(1))[0]).ToArray();

        public static byte[] Encode(IEnumerable<string> fields) => fields.SelectMany(field =>
            ulong.TryParse(field, NumberStyles.None, null, out ulong number) ? Number(number)
            : field[0] == '"' ? Counted(Encoding.UTF8.GetBytes(field[1..^1]))
            : field[0] == '[' ? Counted(Encode(field[1..^1].Split(',', StringSplitOptions.RemoveEmptyEntries)))
            : Encoding.UTF8.GetBytes(field)).ToArray();

        public static ulong ReadNumber(byte[] bytes, ref int at)
        {
            ulong value = 0;
            for (int shift = 0; ; shift += 7)
            {
                value |= (ulong)(bytes[at] & 0x7f) << shift;
                if (bytes[at++] < 0x80)
                {
                    return value;
                }
            }
        }

        public static byte[] FromHex(string hex)
        {
            hex = hex.Replace(" ", "");
            return Enumerable.Range(0, hex.Length / 2).Select(i => Convert.ToByte(hex.Substring(2 * i, 2), 16)).ToArray();
        }

        public static string Hex(ReadOnlySpan<byte> bytes) => BitConverter.ToString(bytes.ToArray()).Replace("-", "").ToLowerInvariant();

        private static IEnumerable<byte> Counted(byte[] bytes) => Number((ulong)bytes.Length).Concat(bytes);

        private static IEnumerable<byte> Number(ulong value) => value < 0x80 ? new[] { (byte)value } : Number(value >> 7).Prepend((byte)(value | 0x80));
    }
}
