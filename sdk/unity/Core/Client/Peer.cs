using System;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>Another member, as one channel knows it on one of that member's connections.</summary>
    internal sealed class Peer
    {
        /// <summary>Reads the fields of a MemberJoined.</summary>
        public Peer(FrameReader reader)
        {
            (Number, Permissions, Player) = (reader.Number(), reader.Permissions(), reader.Name());
            if (Number == 0)
            {
                throw CulvertException.Protocol("a member has the number 0");
            }
            ulong id = reader.HasMore ? reader.Number() : 0;
            var (grant, flags, theirs, yours) = id == 0 ? default : (reader.Number(), reader.Number(), reader.Number(), reader.Number());
            (Id, Away, WantsSync) = (id == 0 ? Number : id, (flags & 1) != 0, (flags & 2) != 0);
            Contact = new Contact(grant, theirs, yours, WantsSync);
            (NoReplay, Metadata) = ((flags & 4) != 0, reader.HasMore ? reader.Text() : "");
        }

        public string Player { get; }

        public string Metadata { get; }

        /// <summary>Whether the two members are owed nothing on another relay.</summary>
        public bool NoReplay { get; }

        public ulong Number { get; }

        /// <summary>It is 0 while the member is missing from this relay.</summary>
        public ulong Id { get; set; }

        public Permissions Permissions { get; set; }

        public bool Away { get; set; }

        /// <summary>Whether its introduction asked for what it is owed.</summary>
        public bool WantsSync { get; }

        /// <summary>A new one, until the roster finds that it knows the member already.</summary>
        public Contact Contact { get; set; }

        public LargeMessage Large { get; } = new();

        /// <summary>The number of the newest sequenced message delivered.</summary>
        public ulong LastSequenced { get; set; }

        /// <summary>For each delivery, the highest number that the game has taken.</summary>
        public ulong[] Taken { get; } = new ulong[3];

        /// <summary>For each delivery, how many messages have been addressed to it.</summary>
        public ulong[] Counts { get; } = new ulong[3];

        /// <summary>The last list of recipients that named it.</summary>
        public ulong Listed { get; set; }

        /// <summary>Whether it is a member that was known by another id. One who came and went during an outage is listed as away.</summary>
        public bool Continues(Contact known) => known.Grant != 0 && known.Grant == Contact.Grant && (WantsSync || Away);
    }

    /// <summary>What a pipe knows of another member's reliable messages, on any connection and any relay.</summary>
    internal sealed class Contact
    {
        // These are for its broadcasts and for its addressed messages, by the lowest bit of their numbers.
        private readonly ulong[] last = new ulong[2], neverOwed;
        private readonly bool[] filtered; // some after the last may have been withheld on purpose
        private PooledBytes parts;
        private bool syncing, reported;

        public Contact(ulong grant, ulong theirs, ulong yours, bool filtered) =>
            (Grant, Since, neverOwed, this.filtered) = (grant, yours, new ulong[] { theirs, 1 }, new[] { filtered, filtered });

        /// <summary>It is 0 if the member cannot resume.</summary>
        public ulong Grant { get; set; }

        /// <summary>The member is owed this pipe's broadcasts above this number.</summary>
        public ulong Since { get; set; }

        /// <summary>The number of the last message addressed to it.</summary>
        public ulong Addressed { get; set; } = 1;

        /// <summary>It has been sent again what it was owed up to that serial, in that membership of this pipe's.</summary>
        public (ulong Membership, ulong Serial) Replayed { get; set; }

        /// <summary>When this pipe came to a relay that the member has yet to reach.</summary>
        public double MissingSince { get; set; }

        /// <summary>An unfinished message.</summary>
        public ref PooledBytes Parts => ref parts;

        /// <summary>Whether its Sync has yet to come, with no gap reported meanwhile.</summary>
        public bool Unconfirmed => syncing && !reported;

        public void ExpectSync(bool expected) => (syncing, reported) = (expected, false);

        public void NoteFiltered() => filtered[0] = filtered[1] = true;

        public bool IsRepeat(ulong number) => number <= last[number & 1];

        /// <summary>Takes a message's number, and reports whether it shows a new gap.</summary>
        public bool OnMessage(ulong number, bool filtering)
        {
            bool gap = Report(number > Frame.NumberStep && Lacks(number - Frame.NumberStep));
            (last[number & 1], filtered[number & 1]) = (number, filtering);
            return gap;
        }

        /// <summary>Takes a Sync's numbers, and reports whether they show a new gap.</summary>
        public bool OnSync(ulong broadcasts, ulong addressed, bool filtering)
        {
            bool gap = Report(Lacks(broadcasts) || Lacks(addressed));
            (last[0], last[1], filtered[0], filtered[1], syncing) = (broadcasts, addressed, filtering, filtering, false);
            return gap;
        }

        // A relay loses nothing unannounced, so only a replay can show that a message is missing.
        private bool Lacks(ulong number) => syncing && !filtered[number & 1] && number > Math.Max(last[number & 1], neverOwed[number & 1]);

        private bool Report(bool gap) => gap && !reported && (reported = true);
    }
}
