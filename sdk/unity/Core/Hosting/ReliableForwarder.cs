using System;
using System.Collections.Generic;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>Joins one member's reliable messages, puts each in its recipients' mailboxes, and counts those that all have.</summary>
    internal sealed class ReliableForwarder
    {
        // A sender waits while this much of its data has gone to nobody. It is short of what makes a recipient too far behind.
        private const int MaxUntaken = 2 << 20;

        // Past this in the whole hub, a sender waits until its last message is delivered.
        private const int MemoryTarget = 32 << 20;

        private readonly Hub hub;
        private readonly HubMember from;
        private readonly LinkedList<ulong> undelivered = new(); // by their places among those received

        // These are settled by a message's first part.
        private readonly Dictionary<HubMember, ulong> recipients = new();
        private DataHeader header;
        private PooledBytes parts;
        private bool unfinished;
        private int untaken;

        public ReliableForwarder(Hub hub, HubMember from, ulong broadcasts) => (this.hub, this.from, Broadcasts) = (hub, from, broadcasts);

        /// <summary>The number of the member's last broadcast.</summary>
        public ulong Broadcasts { get; private set; }

        public ulong Received { get; private set; }

        public int BytesOfNext => parts.Length;

        /// <summary>How many messages, from the first, every recipient has acknowledged or left without.</summary>
        public ulong Delivered => undelivered.First is { } oldest ? oldest.Value - 1 : Received;

        /// <summary>Whether the member gets no credit for now.</summary>
        public bool MustWait() => untaken >= MaxUntaken
            || (undelivered.Count > 0 && (hub.QueuedBytes >= MemoryTarget || hub.Members.Exists(to => to.Mailbox.IsBehind && to.Mailbox.Holds(from))));

        public void OnPart(in DataFrame part)
        {
            if (!unfinished)
            {
                Address(part);
            }
            else if (part.Header.Notice)
            {
                throw CulvertException.Protocol("a Sync came in the middle of a message");
            }
            if (parts.Length + part.Payload.Length > Frame.MaxReliable)
            {
                hub.Remove(from, new CulvertException(Reasons.TooLarge, $"a reliable message is at most {Frame.MaxReliable} bytes: split it"));
                return;
            }
            parts.Append(part.Payload);
            unfinished = part.More;
            if (!unfinished)
            {
                Post();
            }
        }

        public void DiscardUnfinished()
        {
            parts.Release();
            recipients.Clear();
        }

        private void Address(in DataFrame part)
        {
            bool sync = part.Header.Notice, broadcast = !part.Header.Counted;
            if ((broadcast && (sync || !part.Route.IsEmpty)) || (sync && !part.Payload.IsEmpty))
            {
                throw CulvertException.Protocol("a reliable message to a list must be counted, and a Sync empty too");
            }
            if (broadcast && part.Header.Sequence != Broadcasts + Frame.NumberStep)
            {
                throw CulvertException.Protocol($"reliable broadcast {part.Header.Sequence} cannot follow {Broadcasts}");
            }
            Broadcasts = broadcast ? part.Header.Sequence : Broadcasts;
            header = new DataHeader { Notice = sync, Counted = sync, Broadcasts = part.Header.Broadcasts };
            if (!sync && !from.Grant.May(Permissions.Send))
            {
                from.Channel.Refuse(Reasons.NotPermitted, part.Payload.Length);
                return;
            }
            for (int i = 0; broadcast && i < hub.Members.Count; i++)
            {
                if (hub.Members[i].TakesFrom(from) && !from.Unsynced.ContainsKey(hub.Members[i]))
                {
                    recipients[hub.Members[i]] = Broadcasts;
                }
            }
            for (var list = new FrameReader(part.Route); list.HasMore;)
            {
                // A Sync passes permissions and blocks, so each member gets one at most.
                var (to, number) = (hub.ById(list.Number()), list.Number());
                if (to != null && (sync ? from.Unsynced.Remove(to) : to.TakesFrom(from)))
                {
                    recipients.TryAdd(to, number);
                }
            }
        }

        private void Post()
        {
            var message = new Message(hub, parts.Take(), this, undelivered.AddLast(++Received));
            foreach (var (to, number) in recipients)
            {
                if (!to.HasLeft)
                {
                    header.Sequence = number;
                    to.Mailbox.Push(from, header, message.Share(pacesSender: to.Channel.IsOpen));
                }
            }
            recipients.Clear();
            message.Release();
        }

        /// <summary>One whole message, shared by its recipients. It is delivered once the last of them has released it.</summary>
        internal sealed class Message
        {
            private readonly Hub hub;
            private readonly ReliableForwarder? sender;
            private readonly LinkedListNode<ulong>? place;
            private PooledBytes payload;
            private int owners = 1;
            private bool paces;

            /// <summary>The hub's own notices have no sender.</summary>
            public Message(Hub hub, PooledBytes payload, ReliableForwarder? sender = null, LinkedListNode<ulong>? place = null)
            {
                (this.hub, this.payload, this.sender, this.place) = (hub, payload, sender, place);
                hub.QueuedBytes += Cost;
            }

            public ReadOnlySpan<byte> Payload => payload.Span;

            public int Cost => payload.Length + Frame.PartOverhead;

            public Message Share(bool pacesSender)
            {
                owners++;
                SetPacing(paces || pacesSender);
                return this;
            }

            /// <summary>Says that all of it has gone to one recipient, so that the slower ones fall behind alone.</summary>
            public void NoteTaken() => SetPacing(false);

            public void Release()
            {
                if (--owners == 0)
                {
                    NoteTaken();
                    sender?.undelivered.Remove(place!);
                    hub.QueuedBytes -= Cost;
                    payload.Release();
                }
            }

            private void SetPacing(bool wanted)
            {
                if (wanted != paces)
                {
                    sender!.untaken += wanted ? Cost : -Cost;
                    paces = wanted;
                }
            }
        }
    }
}
