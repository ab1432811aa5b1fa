using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Net;

namespace Culvert.GameServer
{
    /// <summary>Asks for tickets to one match.</summary>
    public sealed class TokenRequest
    {
        /// <summary>Names the match, which starts with its first ticket, and who is to get a ticket.</summary>
        public TokenRequest(string match, params MemberRequest[] members) => (Match, Members) = (match, members.ToList());

        /// <summary>The match's name.</summary>
        public string Match { get; }

        /// <summary>One for each ticket, up to 1,000.</summary>
        public IList<MemberRequest> Members { get; }

        /// <summary>Where a new match is placed, or null for anywhere. It does not move a match that has a relay.</summary>
        public string? Region { get; set; }

        /// <summary>Instead of <see cref="Region"/>, has a new match placed in the region that is best for all these players.</summary>
        public IList<Measurements> Players { get; } = new List<Measurements>();

        /// <summary>Makes a new match wait, when its region has lost its last relay, rather than move to another.</summary>
        public bool StayInRegion { get; set; }

        /// <summary>How long the tickets can wait to be used, up to an hour. Null means five minutes.</summary>
        public TimeSpan? Ttl { get; set; }

        internal Dictionary<string, object?> Fields() => new()
        {
            ["match"] = GameServerClient.Checked("match", Match),
            ["members"] = Members.Select((member, i) => member.Fields($"members[{i}].")).ToList(),
            ["region"] = string.IsNullOrEmpty(Region) ? null : Region,
            ["players"] = Players.Count == 0 ? null : Players.Select(player => Json.Parse(player.ToJson())).ToList(),
            ["stayInRegion"] = StayInRegion ? true : null,
            ["ttlSeconds"] = Ttl is { } ttl ? (long)Math.Ceiling(ttl.TotalSeconds) : null,
        };
    }

    /// <summary>Asks for one player's ticket to one pipe.</summary>
    public sealed class MemberRequest
    {
        /// <summary>Asks for a ticket that may send and receive.</summary>
        public MemberRequest(string player, string pipe) => (Player, Pipe) = (player, pipe);

        /// <summary>The name that the other members see as the sender.</summary>
        public string Player { get; }

        /// <summary>The pipe's name in its match.</summary>
        public string Pipe { get; }

        /// <summary>Whether the member may send.</summary>
        public bool Send { get; set; } = true;

        /// <summary>Whether the member may receive.</summary>
        public bool Receive { get; set; } = true;

        /// <summary>Lets the member's address be revealed to other members who have this too.</summary>
        public bool Direct { get; set; }

        /// <summary>Caps what the member sends. Zero leaves it to the relay.</summary>
        public int BytesPerSecond { get; set; }

        /// <summary>Whose messages the member gets.</summary>
        public Hearing Hearing { get; set; }

        /// <summary>Keeps the member out of every other player's roster and events. It cannot send, whatever <see cref="Send"/> says.</summary>
        public bool Hidden { get; set; }

        /// <summary>Up to 1 KiB of text in UTF-8, which every roster shows.</summary>
        public string Metadata { get; set; } = "";

        /// <summary>Unless it is 0, how many speakers the member gets at a time, of the messages that carry a level.</summary>
        public int Loudest { get; set; }

        /// <summary>Lets the member write the pipe's hearing table.</summary>
        public bool Director { get; set; }

        internal bool HasRole => Hearing != Hearing.All || Hidden || !string.IsNullOrEmpty(Metadata) || Loudest != 0 || Director;

        internal Dictionary<string, object?> Fields(string path) => new()
        {
            ["player"] = GameServerClient.Checked(path + "player", Player),
            ["pipe"] = GameServerClient.Checked(path + "pipe", Pipe),
            ["send"] = Send && !Hidden,
            ["receive"] = Receive,
            ["direct"] = Direct,
            ["bytesPerSecond"] = BytesPerSecond,

            // An ordinary player's are left out, since a broker from before roles would refuse them.
            ["hearing"] = Hearing == Hearing.All ? null : Hearing.Word(),
            ["hidden"] = Hidden ? true : null,
            ["metadata"] = string.IsNullOrEmpty(Metadata) ? null
                : Names.IsText(Metadata) ? Metadata
                : throw GameServerClient.Invalid($"{path}metadata has half a surrogate pair, which UTF-8 cannot carry: cut text between characters"),
            ["loudest"] = Loudest == 0 ? null : Loudest,
            ["director"] = Director ? true : null,
        };
    }
}
