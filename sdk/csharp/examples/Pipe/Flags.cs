using System;
using System.Collections.Generic;

namespace Culvert.Examples
{
    /// <summary>The flags of "culvert pipe". Each can also be set as CULVERT_FLAG.</summary>
    internal sealed class Flags
    {
        public const string Usage = "Pipe --ticket FILE [--delivery reliable|unreliable|sequenced] [--sealed=false] [--transport websocket]";

        private readonly Dictionary<string, string> given = new();

        public Flags(string[] args)
        {
            for (var rest = new Queue<string>(args); rest.TryDequeue(out string? arg);)
            {
                string[] parts = arg.Split('=', 2);
                given[parts[0]] = parts[0] is not ("--ticket" or "--delivery" or "--sealed" or "--transport") ? throw Wrong($"unknown flag {parts[0]}")
                    : parts.Length == 2 ? parts[1]
                    : arg == "--sealed" ? "true"
                    : rest.TryDequeue(out string? value) ? value : throw Wrong($"{arg} needs a value");
            }
            Ticket = Find("ticket") ?? throw new ArgumentException("missing --ticket FILE (make it with: culvert token ... > FILE)");
            Sealed = bool.TryParse(Find("sealed") ?? "true", out bool isSealed) ? isSealed : throw Wrong("--sealed is true or false");
            Delivery = Find("delivery")?.ToLowerInvariant() switch
            {
                null or "reliable" => Delivery.Reliable,
                "unreliable" => Delivery.Unreliable,
                "sequenced" => Delivery.Sequenced,
                var other => throw Wrong($"unknown delivery \"{other}\""),
            };
            if (Find("transport")?.ToLowerInvariant() is not (null or "websocket"))
            {
                throw Wrong("the C# library's only transport is websocket");
            }
        }

        public string Ticket { get; }

        public bool Sealed { get; }

        public Delivery Delivery { get; }

        private static ArgumentException Wrong(string problem) => new($"{problem}: use {Usage}");

        private string? Find(string name) =>
            (given.GetValueOrDefault($"--{name}") ?? Environment.GetEnvironmentVariable($"CULVERT_{name.ToUpperInvariant()}")) is { Length: > 0 } value ? value : null;
    }
}
