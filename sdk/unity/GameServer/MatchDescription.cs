using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using Culvert.Net;

namespace Culvert.GameServer
{
    /// <summary>Where a match is, and who is in it.</summary>
    public sealed class MatchDescription
    {
        private readonly Json json;

        internal MatchDescription(Json json) => (this.json, Members) = (json, json["members"].Items.Select(member => new MatchMember(member)).ToList());

        /// <summary>The match's name.</summary>
        public string Match => json["match"].Text;

        /// <summary>The id of its relay.</summary>
        public string Relay => json["relay"]["id"].Text;

        /// <summary>The region of its relay.</summary>
        public string Region => json["relay"]["region"].Text;

        /// <summary>Whether the relay said who is there. If not, the pipes and members are empty.</summary>
        public bool Answered => json["relay"]["answered"].IsTrue;

        /// <summary>The pipes that have members, by name.</summary>
        public IReadOnlyList<string> Pipes => json["pipes"].Items.Select(pipe => pipe.Text).ToList();

        /// <summary>One for each player in each pipe.</summary>
        public IReadOnlyList<MatchMember> Members { get; }
    }

    /// <summary>One player in one pipe, and that player's connection as the relay sees it.</summary>
    public sealed class MatchMember
    {
        private readonly Json json;

        internal MatchMember(Json json) => this.json = json;

        /// <summary>The player's name.</summary>
        public string Player => json["player"].Text;

        /// <summary>The pipe's name.</summary>
        public string Pipe => json["pipe"].Text;

        /// <summary>The permissions now in force.</summary>
        public Permissions Permissions => Flag("send", Permissions.Send) | Flag("receive", Permissions.Receive) | Flag("direct", Permissions.Direct);

        /// <summary>The hearing now in force.</summary>
        public Hearing Hearing => HearingWords.Parse(json["hearing"].Text);

        /// <summary>Whether other players are kept from seeing the member.</summary>
        public bool Hidden => json["hidden"].IsTrue;

        /// <summary>The text on its ticket.</summary>
        public string Metadata => json["metadata"].Text;

        /// <summary>How many speakers it gets at a time, or 0 for all.</summary>
        public int Loudest => (int)json["loudest"].Number;

        /// <summary>Whether it may write the pipe's hearing table.</summary>
        public bool Director => json["director"].IsTrue;

        /// <summary>When the member joined.</summary>
        public DateTimeOffset JoinedAt => DateTimeOffset.Parse(json["joinedAt"].Text, CultureInfo.InvariantCulture);

        /// <summary>Whether the member has lost its connection, and may be back.</summary>
        public bool Away => json["away"].IsTrue;

        /// <summary>The connection's transport.</summary>
        public string Transport => json["link"]["transport"].Text;

        /// <summary>Whether small unreliable messages travel as sealed datagrams.</summary>
        public bool Sealed => json["link"]["sealed"].IsTrue;

        /// <summary>The round trip between the relay and the player.</summary>
        public TimeSpan RoundTrip => TimeSpan.FromTicks((long)(json["link"]["rttMs"].Number * TimeSpan.TicksPerMillisecond));

        /// <summary>The share of the relay's packets to the player that were lost, from 0 to 1.</summary>
        public double Loss => json["link"]["loss"].Number;

        /// <summary>The messages to or from the player that the relay discarded, by reason.</summary>
        public IReadOnlyDictionary<string, long> Drops => json["link"]["drops"].Fields.ToDictionary(drop => drop.Key, drop => (long)drop.Value.Number);

        /// <summary>How many times the player has joined this pipe again on this relay.</summary>
        public int Reconnects => (int)json["link"]["reconnects"].Number;

        private Permissions Flag(string field, Permissions flag) => json[field].IsTrue ? flag : Permissions.None;
    }
}
