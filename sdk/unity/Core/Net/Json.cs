using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text;

namespace Culvert.Net
{
    /// <summary>
    /// A JSON value. .NET Standard has no JSON, and Unity's needs reflection. A value that is missing or of another kind reads as empty.
    /// </summary>
    internal sealed class Json
    {
        public static readonly Json Null = new(null);

        // Null, a bool, a double, a string, a list of values or a dictionary of them.
        private readonly object? value;

        internal Json(object? value) => this.value = value;

        public bool IsNull => value == null;

        public bool IsTrue => value is true;

        public bool IsNumber => value is double;

        public string Text => value as string ?? "";

        public double Number => value as double? ?? 0;

        public IReadOnlyList<Json> Items => value as IReadOnlyList<Json> ?? Array.Empty<Json>();

        public IEnumerable<KeyValuePair<string, Json>> Fields => value as Dictionary<string, Json> ?? Enumerable.Empty<KeyValuePair<string, Json>>();

        public Json this[string key] => value is Dictionary<string, Json> fields && fields.TryGetValue(key, out var field) ? field : Null;

        /// <exception cref="FormatException">The text is not JSON.</exception>
        public static Json Parse(string text) => new JsonParser(text).ParseAll();

        /// <summary>Writes values, strings, numbers, dictionaries and other collections. A dictionary's null fields are left out.</summary>
        public static string Write(object? value) => Append(new StringBuilder(), value).ToString();

        public Json With(string key, string text) => new(new Dictionary<string, Json>(Fields) { [key] = new Json(text) });

        private static StringBuilder Append(StringBuilder output, object? value) => value switch
        {
            null => output.Append("null"),
            Json json => Append(output, json.value),
            bool truth => output.Append(truth ? "true" : "false"),
            string text => AppendText(output, text),
            double number => output.Append(number.ToString("R", CultureInfo.InvariantCulture)),
            IFormattable number => output.Append(number.ToString(null, CultureInfo.InvariantCulture)),
            IDictionary fields => AppendEach(output, "{}", fields.Keys.Cast<string>().Where(key => fields[key] != null),
                key => Append(AppendText(output, key).Append(':'), fields[key])),
            _ => AppendEach(output, "[]", ((IEnumerable)value).Cast<object?>(), item => Append(output, item)),
        };

        private static StringBuilder AppendEach<T>(StringBuilder output, string brackets, IEnumerable<T> items, Action<T> append)
        {
            int start = output.Append(brackets[0]).Length;
            foreach (var item in items)
            {
                output.Append(output.Length > start ? "," : "");
                append(item);
            }
            return output.Append(brackets[1]);
        }

        private static StringBuilder AppendText(StringBuilder output, string text)
        {
            output.Append('"');
            foreach (char c in text)
            {
                _ = c is '"' or '\\' ? output.Append('\\').Append(c)
                    : c < ' ' ? output.Append("\\u").Append(((int)c).ToString("x4", CultureInfo.InvariantCulture))
                    : output.Append(c);
            }
            return output.Append('"');
        }
    }
}
