using System;
using System.Collections.Generic;
using System.Globalization;
using System.Text;

namespace Culvert.Net
{
    /// <summary>Reads one JSON text. Its errors quote none of it, since it may hold a token.</summary>
    internal sealed class JsonParser
    {
        private const int MaxDepth = 32;
        private const string Escapes = "\"\\/bfnrt", Escaped = "\"\\/\b\f\n\r\t";

        private readonly string text;
        private int at;

        // Editors and clipboards leave a byte-order mark in front.
        public JsonParser(string text) => this.text = text.Trim().TrimStart('\uFEFF');

        public Json ParseAll()
        {
            var value = Value(0);
            return at == text.Length ? value : throw Unexpected();
        }

        private Json Value(int depth)
        {
            if (depth > MaxDepth)
            {
                throw new FormatException($"it is nested over {MaxDepth} deep");
            }
            return new Json(
                Take("{") ? Fields(depth + 1)
                : Take("[") ? Items(depth + 1)
                : Take("\"") ? Text()
                : Take("true") ? true
                : Take("false") ? false
                : Take("null") ? null
                : (object)Number());
        }

        private Dictionary<string, Json> Fields(int depth)
        {
            var fields = new Dictionary<string, Json>();
            for (bool first = true; HasNext("}", first); first = false)
            {
                string key = Take("\"") ? Text() : throw Unexpected();
                fields[key] = Take(":") ? Value(depth) : throw Unexpected();
            }
            return fields;
        }

        private List<Json> Items(int depth)
        {
            var items = new List<Json>();
            while (HasNext("]", items.Count == 0))
            {
                items.Add(Value(depth));
            }
            return items;
        }

        private bool HasNext(string closing, bool first) => !Take(closing) && (first || Take(",") ? true : throw Unexpected());

        private string Text()
        {
            var result = new StringBuilder();
            for (char c = Next(); c != '"'; c = Next())
            {
                result.Append(c == '\\' ? Escape(Next()) : c >= ' ' ? c : throw Unexpected());
            }
            return result.ToString();
        }

        private char Escape(char c)
        {
            if (c != 'u')
            {
                return Escapes.IndexOf(c) is >= 0 and int index ? Escaped[index] : throw Unexpected();
            }
            string digits = new(new[] { Next(), Next(), Next(), Next() });
            return ushort.TryParse(digits, NumberStyles.AllowHexSpecifier, CultureInfo.InvariantCulture, out ushort code) ? (char)code : throw Unexpected();
        }

        private double Number()
        {
            int start = at;
            while (at < text.Length && text[at] is (>= '0' and <= '9') or '-' or '+' or '.' or 'e' or 'E')
            {
                at++;
            }
            bool valid = double.TryParse(text.AsSpan(start, at - start), NumberStyles.Float, CultureInfo.InvariantCulture, out double number);
            return valid && !double.IsInfinity(number) ? number : throw Unexpected();
        }

        private char Next() => at < text.Length ? text[at++] : throw Unexpected();

        private bool Take(string token)
        {
            while (at < text.Length && text[at] is ' ' or '\t' or '\r' or '\n')
            {
                at++;
            }
            bool found = string.CompareOrdinal(text, at, token, 0, token.Length) == 0;
            at += found ? token.Length : 0;
            return found;
        }

        private FormatException Unexpected() => new(at < text.Length ? $"character {at + 1} is out of place" : "it is cut short");
    }
}
