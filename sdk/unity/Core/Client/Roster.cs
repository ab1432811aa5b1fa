using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Engine;

namespace Culvert.Client
{
    /// <summary>The other members of a pipe, across channels. While the pipe reconnects, they are as last known.</summary>
    internal sealed class Roster
    {
        /// <summary>Several times the most that a relay lets into a pipe.</summary>
        public const int MaxSize = 1 << 14;

        private const int MaxDeparted = 1024;

        // This spares the game news of members who reach a new relay a moment after it does.
        private const double AwayDelay = 1;

        private readonly Membership membership;
        private readonly Dictionary<string, Peer> members = new();
        private readonly List<Peer> missing = new(), named = new();

        // Members who have left, and may be back with the same grant.
        private readonly Dictionary<string, Contact> departed = new();
        private readonly Queue<Peer> departures = new();
        private ulong lists;

        public Roster(Membership membership) => this.membership = membership;

        public IEnumerable<Peer> ByName => members.Values.OrderBy(peer => peer.Player, StringComparer.Ordinal);

        /// <summary>The members who have yet to reach this relay.</summary>
        public IReadOnlyList<Peer> Missing => missing;

        public Peer? Find(string player) => members.TryGetValue(player, out var peer) ? peer : null;

        /// <summary>The members that a list names, each once. The result is valid until the next call.</summary>
        public List<Peer> Named(IReadOnlyList<string> players, Channel? onlyConnectedTo = null)
        {
            named.Clear();
            lists++;
            for (int i = 0; i < players.Count; i++)
            {
                if (Find(players[i]) is { } peer && peer.Listed != lists && onlyConnectedTo?.IsConnected(peer) != false)
                {
                    peer.Listed = lists;
                    named.Add(peer);
                }
            }
            return named;
        }

        /// <summary>Takes a new channel's roster, and reports how it differs from the one before.</summary>
        public void Adopt(List<Peer> roster, bool sameMembership)
        {
            var introduced = new HashSet<string>(roster.Select(peer => peer.Player));
            foreach (var old in ByName.ToList())
            {
                old.Contact.Parts.Release();
                if (!sameMembership)
                {
                    if (old.Id != 0)
                    {
                        missing.Add(old);
                    }
                    (old.Id, old.Contact.MissingSince) = (0, membership.Loop.Now);
                }
                bool mayCome = old.Id == 0 && old.Contact.Grant != 0 && membership.Id != 0;
                if (!introduced.Contains(old.Player) && !mayCome)
                {
                    Dismiss(old, null);
                }
            }
            roster.ForEach(Meet);
        }

        /// <summary>Puts a member in the roster, in place of any that its player had there.</summary>
        public void Meet(Peer peer)
        {
            var old = Find(peer.Player);
            bool isNew = old?.Id != peer.Id;
            bool unreplayed = old is { Id: 0 } && peer.NoReplay;
            if (old != null && (!isNew || (peer.Continues(old.Contact) && !unreplayed)))
            {
                peer.Contact = old.Contact;
            }
            else if (unreplayed || (old is { Id: 0 } && (old.Contact.Grant == 0 || peer.Contact.Grant == 0)))
            {
                ReportUnknownLoss(peer); // nobody can tell what it sent meanwhile
            }
            else
            {
                if (old != null)
                {
                    Dismiss(old, null);
                }
                old = null;
                Recall(peer);
                membership.Announce(EventKind.Joined, peer.Player);
            }
            ReportChanges(old, peer);
            if (isNew)
            {
                peer.Contact.ExpectSync(peer.WantsSync);
            }
            members[peer.Player] = peer;
            missing.Remove(old!);
            NoteFilters(peer);
        }

        /// <summary>Takes a member out. The cause is null if it is not known.</summary>
        public void Dismiss(Peer peer, CulvertException? cause)
        {
            if ((peer.Id == 0 || peer.Contact.Unconfirmed) && !Filters(peer))
            {
                ReportUnknownLoss(peer);
            }
            peer.Contact.Parts.Release();
            if (peer.Contact.Grant != 0 && cause?.Final != true)
            {
                Remember(peer);
            }
            members.Remove(peer.Player);
            missing.Remove(peer);
            membership.Announce(EventKind.Left, peer.Player, cause);
        }

        /// <summary>Reports the members who have not reached this relay, and gives up on them after its hold. It returns when it is next due.</summary>
        public double ExpireMissing(double now, double hold)
        {
            double next = Loop.Never;
            for (int i = 0; i < missing.Count; i++)
            {
                var peer = missing[i];
                if (now >= peer.Contact.MissingSince + hold)
                {
                    Dismiss(missing[i--], new CulvertException(Reasons.ConnectionLost, "it did not come to the new relay in time"));
                    membership.Reliable.ReleaseKept();
                    continue;
                }
                if (now >= peer.Contact.MissingSince + AwayDelay && !peer.Away)
                {
                    peer.Away = true;
                    membership.Announce(EventKind.Away, peer.Player);
                }
                next = Math.Min(next, peer.Contact.MissingSince + (peer.Away ? hold : Math.Min(AwayDelay, hold)));
            }
            return next;
        }

        /// <summary>Whether the relay withholds a member's messages from this one on purpose.</summary>
        public bool Filters(Peer peer) =>
            membership.Blocked.Contains(peer.Player) || (peer.Permissions & Permissions.Send) == 0 || (membership.Permissions & Permissions.Receive) == 0;

        public void NoteFilters(Peer peer)
        {
            if (Filters(peer))
            {
                peer.Contact.NoteFiltered();
            }
        }

        public void NoteAllFilters()
        {
            foreach (var peer in members.Values)
            {
                NoteFilters(peer);
            }
        }

        /// <summary>With a new grant of this pipe's, the others forget what they owed it, as if they could not resume.</summary>
        public void ForgetGrants()
        {
            departed.Clear();
            departures.Clear();
            foreach (var peer in members.Values)
            {
                peer.Contact.Grant = 0;
            }
        }

        public void Clear()
        {
            members.Clear();
            missing.Clear();
        }

        private void ReportChanges(Peer? old, Peer peer)
        {
            if (peer.Away != (old?.Away ?? false))
            {
                membership.Announce(peer.Away ? EventKind.Away : EventKind.Back, peer.Player);
            }
            if (old != null && old.Permissions != peer.Permissions)
            {
                membership.Announce(EventKind.Permissions, peer.Player);
            }
        }

        private void ReportUnknownLoss(Peer peer) =>
            membership.ReportGap(peer.Player, "reliable messages from that member may have been lost with a relay, and it cannot send them again");

        private void Remember(Peer peer)
        {
            if (departures.Count == MaxDeparted && departures.Dequeue() is var oldest && departed.GetValueOrDefault(oldest.Player) == oldest.Contact)
            {
                departed.Remove(oldest.Player);
            }
            departed[peer.Player] = peer.Contact;
            departures.Enqueue(peer);
        }

        private void Recall(Peer peer)
        {
            if (departed.Remove(peer.Player, out var known) && peer.Continues(known))
            {
                known.Since = peer.Contact.Since;
                peer.Contact = known;
            }
        }
    }
}
