using System;
using System.Linq;
using System.Text;

namespace Culvert
{
    /// <summary>The rules for the names of matches, pipes, players and streams.</summary>
    internal static class Names
    {
        private const int MaxSize = 128, MaxMessageLength = 512;

        public static string Rule => $"1 to {MaxSize} bytes of UTF-8 with no control character, and not \".\" or \"..\"";

        public static bool IsValid(string? name) =>
            name is not (null or "" or "." or "..") && Encoding.UTF8.GetByteCount(name) <= MaxSize && !name.Any(char.IsControl) && IsText(name);

        /// <summary>Is false for half a surrogate pair, which has no UTF-8.</summary>
        public static bool IsText(string text) => Encoding.UTF8.GetString(Encoding.UTF8.GetBytes(text)) == text;

        public static string Check(string name, string parameter) => IsValid(name)
            ? name
            : throw new ArgumentException($"A name must be {Rule}.", parameter);

        /// <summary>Makes a peer's words short, and safe to show in a log.</summary>
        public static string Printable(string text) => new(text.Take(MaxMessageLength).Select(c => char.IsControl(c) ? ' ' : c).ToArray());
    }
}
