using System;
using System.Globalization;
using Culvert.Net;

namespace Culvert.GameServer
{
    /// <summary>Something that has happened to a match or a member. Text that its type does not have is empty.</summary>
    public sealed class WebhookEvent
    {
        private readonly Json json;

        internal WebhookEvent(string id, Json json) => (Id, this.json) = (id, json);

        /// <summary>The same for each delivery of the event.</summary>
        public string Id { get; }

        /// <summary>Such as "match.started" or "member.left". Later versions add types, so ignore those that you do not know.</summary>
        public string Type => json["type"].Text;

        /// <summary>When it happened.</summary>
        public DateTimeOffset Timestamp => DateTimeOffset.Parse(json["timestamp"].Text, CultureInfo.InvariantCulture);

        /// <summary>The app's name.</summary>
        public string App => json["data"]["app"].Text;

        /// <summary>The match's name.</summary>
        public string Match => json["data"]["match"].Text;

        /// <summary>New each time that the match's name is reused.</summary>
        public string Instance => json["data"]["instance"].Text;

        /// <summary>The id of the relay on which a match has started, or to which it has moved.</summary>
        public string Relay => json["data"]["relay"].Text;

        /// <summary>The region of that relay.</summary>
        public string Region => json["data"]["region"].Text;

        /// <summary>The member's pipe.</summary>
        public string Pipe => json["data"]["pipe"].Text;

        /// <summary>The member's player.</summary>
        public string Player => json["data"]["player"].Text;

        /// <summary>Why a member is away or has left, or why a match has ended.</summary>
        public string Reason => json["data"]["reason"].Text;

        /// <summary>The game's own reason for a kick or an end.</summary>
        public string Message => json["data"]["message"].Text;

        /// <summary>Those of a member that has left, and otherwise null.</summary>
        public Totals? Totals => json["data"]["seconds"].IsNumber ? new Totals(json["data"]) : null;
    }
}
