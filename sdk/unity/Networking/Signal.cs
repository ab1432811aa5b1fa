using System;
using System.Collections.Generic;
using Culvert.Net;

namespace Culvert.Networking
{
    /// <summary>A message between a player and the server, which the networking library carries as text.</summary>
    internal sealed class Signal
    {
        // A player sends these two.
        public const string Ask = "ask", Address = "address";

        // The server sends these. The last three go to a direct pipe's owner.
        public const string Ticket = "ticket", Refusal = "refusal", AskAddress = "askAddress", Admit = "admit", Kick = "kick";

        // Several times a ticket.
        private const int MaxLength = 16 << 10;

        public Signal(string type, int request = 0, string body = "", string reason = "") => (Type, Request, Body, Reason) = (type, request, body, reason);

        public string Type { get; }

        /// <summary>Pairs an answer with its question.</summary>
        public int Request { get; }

        public string Body { get; }

        public string Reason { get; }

        /// <summary>What a refusal says.</summary>
        public CulvertException Error => new(Names.Printable(Reason), Names.Printable(Body)) { Remote = true };

        /// <summary>Returns null for another pipe's signal, and for what is no signal.</summary>
        public static Signal? Parse(string? text, string pipe)
        {
            try
            {
                var json = text?.Length <= MaxLength ? Json.Parse(text) : Json.Null;
                return json["pipe"].Text == pipe ? new Signal(json["type"].Text, (int)json["request"].Number, json["body"].Text, json["reason"].Text) : null;
            }
            catch (FormatException)
            {
                return null;
            }
        }

        public static Signal Refuse(int request, CulvertException error) => new(Refusal, request, Names.Printable(error.Detail), error.Reason);

        public string ToText(string pipe) =>
            Json.Write(new Dictionary<string, object> { ["pipe"] = pipe, ["type"] = Type, ["request"] = Request, ["body"] = Body, ["reason"] = Reason });
    }
}
