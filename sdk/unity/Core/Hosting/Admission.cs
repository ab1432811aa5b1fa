using System;
using System.Collections.Generic;
using System.Globalization;
using Culvert.Net;

namespace Culvert
{
    /// <summary>Tells the owner of a pipe whom a one-time token stands for. The observer gets the same token in a <see cref="Ticket"/>.</summary>
    public sealed class Admission
    {
        internal const int DefaultTtlSeconds = 300, MaxTtlSeconds = 3600;
        internal const string NoRoles = "a pipe that a player hosts has no roles, so leave out hearing, hidden, metadata, loudest and director, or use a relay";

        /// <summary>Any text with at least 128 random bits, in 22 characters or more.</summary>
        public string Token { get; set; } = "";

        /// <summary>The name that whoever shows the token gets.</summary>
        public string Player { get; set; } = "";

        /// <summary>The pipe's name.</summary>
        public string Pipe { get; set; } = "";

        /// <summary>Whether the member may send.</summary>
        public bool Send { get; set; } = true;

        /// <summary>Whether the member may receive.</summary>
        public bool Receive { get; set; } = true;

        /// <summary>Caps what the member sends. Zero sets no cap.</summary>
        public int BytesPerSecond { get; set; }

        /// <summary>How long the token can wait to be used, up to 3,600. Zero means 300.</summary>
        public int TtlSeconds { get; set; }

        /// <summary>Reads an admission from a game server in any language.</summary>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.TicketInvalid"/>.</exception>
        public static Admission Parse(string text)
        {
            try
            {
                var json = Json.Parse(text);
                if (json["hearing"].Text is not ("" or "all") || json["hidden"].IsTrue || json["metadata"].Text != "" || json["loudest"].Number != 0 || json["director"].IsTrue)
                {
                    throw new CulvertException(Reasons.TicketInvalid, NoRoles);
                }
                return new Admission
                {
                    Token = Required(json, "token"),
                    Player = Required(json, "player"),
                    Pipe = Required(json, "pipe"),
                    Send = Flag(json, "send"),
                    Receive = Flag(json, "receive"),
                    BytesPerSecond = Count(json, "bytesPerSecond"),
                    TtlSeconds = Count(json, "ttlSeconds"),
                };
            }
            catch (FormatException e)
            {
                throw new CulvertException(Reasons.TicketInvalid, $"the admission cannot be used ({e.Message}): pass the game server's JSON unchanged", e);
            }
        }

        /// <summary>The whole admission, to hand to the owner and nobody else.</summary>
        public string ToJson() => Json.Write(new Dictionary<string, object?>
        {
            ["token"] = Token,
            ["player"] = Player,
            ["pipe"] = Pipe,
            ["send"] = Send ? null : false,
            ["receive"] = Receive ? null : false,
            ["bytesPerSecond"] = BytesPerSecond == 0 ? null : BytesPerSecond,
            ["ttlSeconds"] = TtlSeconds == 0 ? null : TtlSeconds,
        });

        private static string Required(Json json, string field) =>
            json[field].Text is { Length: > 0 } text ? text : throw new FormatException($"it has no \"{field}\"");

        // A limit of the wrong kind must not read as no limit.
        private static bool Flag(Json json, string field) => Json.Write(json[field]) switch
        {
            "null" or "true" => true,
            "false" => false,
            _ => throw new FormatException($"\"{field}\" must be true or false"),
        };

        private static int Count(Json json, string field) => json[field].IsNull ? 0
            : int.TryParse(Json.Write(json[field]), NumberStyles.None, CultureInfo.InvariantCulture, out int count) ? count
            : throw new FormatException($"\"{field}\" must be a whole number, from 0");
    }
}
