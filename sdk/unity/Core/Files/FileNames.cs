using System;
using System.Globalization;
using System.Linq;
using System.Text;
using System.Text.RegularExpressions;

namespace Culvert.Files
{
    /// <summary>Turns a sender's text into a file's name. The rules are those of sdk/files/name.go, and are the same on every system.</summary>
    internal static class FileNames
    {
        // In bytes. Every common file system allows so many.
        private const int MaxSize = 255, MaxExtensionSize = 32;

        private static readonly Regex Forbidden = new(@"[/\\:*?""<>|\p{Cc}\u2028\u2029\uFFFD\u061C\u200E\u200F\u202A-\u202E\u2066-\u2069]");

        private static readonly Regex WindowsDevice = new(@"^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9\u00B9\u00B2\u00B3]) *(\.|$)");

        // What is hidden, passes for a command's option, or is read unasked because of its name.
        private static readonly Regex ActiveName = new(@"^[-.~$@+\p{Z}]|^("
            + @"_[a-z]*rc|_viminfo|autorun(\.inf|\.sh)?|autoopen|desktop\.ini|folder\.htt|(eh)?thumbs\.db|ntuser\.(dat|ini|man|pol)|"
            + @"(microsoft\.\w+_)?profile\.ps1|(site|user)customize\.py)$");

        // What a desktop follows when it shows the folder, or a program beside it loads.
        private static readonly Regex ActiveExtension = new(@"\.("
            + @"lnk|pif|url|website|scf|[a-z]+-ms|(desk)?theme(pack)?|\{[-0-9a-f]+\}|desktop|directory|(web|inet|file)loc|"
            + @"dll|pth|local|(exe|dll)\.(config|manifest))$");

        /// <summary>A plain file name that no shell, desktop or system acts on by itself.</summary>
        public static string Safe(string name)
        {
            name = Plain(name);
            name = ActiveName.IsMatch(Folded(name)) ? Plain("_" + name) : name;
            int dot = name.LastIndexOf('.');
            return ActiveExtension.IsMatch(Folded(name)) ? name.Remove(dot, 1).Insert(dot, "_") : name;
        }

        /// <summary>A name that every file system takes. Partial files are keyed by it, so its results must never change.</summary>
        public static string Plain(string name)
        {
            name = WithSuffix(Forbidden.Replace(name, "_"), "");
            if (WindowsDevice.IsMatch(name.ToLowerInvariant()) || Folded(name).StartsWith(Partials.Family, StringComparison.Ordinal))
            {
                name = WithSuffix("_" + name, "");
            }
            string kept = name.TrimEnd('.', ' '); // Windows would drop them
            return kept == name && name != "" ? name : kept + "_";
        }

        /// <summary>Drops case and invisible characters, as some file systems do. Runtimes differ on the long s and the Kelvin sign.</summary>
        public static string Folded(string name) =>
            new string(name.Where((c, i) => CharUnicodeInfo.GetUnicodeCategory(name, i > 0 && char.IsLowSurrogate(c) ? i - 1 : i) != UnicodeCategory.Format).ToArray())
                .ToLowerInvariant().Replace('\u017F', 's').Replace('\u212A', 'k').Replace('\u0130', 'i');

        /// <summary>"map.bin" for 0, then "map (1).bin" and so on.</summary>
        public static string Numbered(string name, int number) => number == 0 ? name : WithSuffix(name, FormattableString.Invariant($" ({number})"));

        // Puts a suffix before the extension, and shortens what precedes it to fit.
        private static string WithSuffix(string name, string suffix)
        {
            string extension = name.LastIndexOf('.') is > 0 and int dot ? name.Substring(dot) : "";
            extension = Encoding.UTF8.GetByteCount(extension) > MaxExtensionSize ? "" : extension;
            byte[] bytes = Encoding.UTF8.GetBytes(name);
            int stem = Math.Min(bytes.Length, MaxSize - suffix.Length) - Encoding.UTF8.GetByteCount(extension);
            while (stem < bytes.Length && (bytes[stem] & 0xc0) == 0x80)
            {
                stem--;
            }
            return Encoding.UTF8.GetString(bytes, 0, stem) + suffix + extension;
        }
    }
}
