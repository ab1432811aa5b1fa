using System;
using System.IO;
using System.Linq;
using System.Text;

namespace Culvert.Examples
{
    /// <summary>Prints messages on standard output, and all other events on standard error.</summary>
    internal sealed class Printer
    {
        private static readonly Stream Output = Console.OpenStandardOutput(), Notes = Console.OpenStandardError();

        private readonly Pipe pipe;

        public Printer(Pipe pipe) => this.pipe = pipe;

        public static void Note(string text) => WriteLine(Notes, Printable(Encoding.UTF8.GetBytes(text)));

        public void Print(PipeEvent e)
        {
            if (e.Kind == EventKind.Message)
            {
                WriteLine(Output, $"{Printable(Encoding.UTF8.GetBytes(e.From))}\t{Printable(e.Data.ToArray())}");
            }
            else if (Describe(e) is { } text)
            {
                Note(text);
            }
            e.Stream?.Refuse("that member runs culvert pipe, which takes only lines");
        }

        private static void WriteLine(Stream stream, string line)
        {
            lock (stream)
            {
                stream.Write(Encoding.UTF8.GetBytes(line + "\n"));
            }
        }

        // Escapes control characters, line separators and bytes that are not UTF-8, so that a message cannot forge a line.
        private static string Printable(byte[] bytes)
        {
            const string Named = "\a\b\f\n\r\v", Names = "abfnrv";
            var text = new StringBuilder();
            for (int at = 0, size; at < bytes.Length; at += size)
            {
                size = Math.Min(bytes[at] switch { >= 0xf0 => 4, >= 0xe0 => 3, >= 0xc0 => 2, _ => 1 }, bytes.Length - at);
                string character = Encoding.UTF8.GetString(bytes, at, size);
                bool valid = Encoding.UTF8.GetBytes(character).SequenceEqual(new ArraySegment<byte>(bytes, at, size));
                size = valid ? size : 1;
                text.Append(character[0] switch
                {
                    var c when valid && (c == '\t' || !(char.IsControl(c) || c is '\u2028' or '\u2029')) => character,
                    var c when Named.IndexOf(c) is >= 0 and int index => $"\\{Names[index]}",
                    var c => size == 1 ? $"\\x{bytes[at]:x2}" : $"\\u{(int)c:x4}",
                });
            }
            return text.ToString();
        }

        private string? Describe(PipeEvent e) => e.Kind switch
        {
            EventKind.Joined => $"{e.From} joined",
            EventKind.Left => e.Error?.Reason is null or Reasons.Left ? $"{e.From} left" : $"{e.From} left ({e.Error.Message})",
            EventKind.Reconnecting => $"reconnecting ({e.Error?.Message})",
            EventKind.Rejoined => $"reconnected over {pipe.Stats.Transport}",
            EventKind.Away => $"{e.From} is away",
            EventKind.Back => $"{e.From} is back",
            EventKind.Gap => $"lines from {e.From} may have been lost",
            EventKind.Refused => $"the relay is discarding lines ({e.Error?.Message})",
            EventKind.Permissions => DescribePermissions(e.From),
            _ => null,
        };

        private string? DescribePermissions(string player) => pipe.Members.Append(pipe.Self).Where(member => member.Player == player)
            .Select(member => $"permissions of {player}: " + $"send={member.MaySend} receive={member.Permissions.HasFlag(Permissions.Receive)}".ToLowerInvariant())
            .FirstOrDefault();
    }
}
