using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>Numbers a pipe's reliable messages, and keeps each while some member may lack it, for the case that the relay is lost.</summary>
    internal sealed class ReliableSender
    {
        /// <summary>How much may wait to go before a sender has to.</summary>
        public const int BacklogRoom = 2 << 20;

        // Twice what a relay holds for one member. Past it, the oldest messages are safe only while the relay lives.
        private const int KeptRoom = 2 * ReliableQueue.MaxBehind;

        private readonly Membership membership;
        private readonly Fifo<Kept> kept = new();
        private readonly Fifo<(SharedBytes Payload, string[]? To)> held = new(); // sent while there was no channel
        private readonly FrameWriter route = new();
        private ReliableQueue queue = new(keeps: false);
        private int keptBytes, heldBytes;
        private bool unconfirmed; // some have gone to a relay that cannot resume, which confirms them only by ending a leave
        private string? lost; // why some may never arrive, until a flush has said so

        // These count in the present membership. Forgotten is the position of the last message given up for lack of room.
        private ulong sent, received, delivered, forgotten;

        public ReliableSender(Membership membership) => this.membership = membership;

        /// <summary>How many the game has sent.</summary>
        public ulong Accepted { get; private set; }

        /// <summary>The number of the last broadcast.</summary>
        public ulong Broadcasts { get; private set; }

        public bool HasRoom => heldBytes + queue.WaitingBytes < BacklogRoom;

        public bool AwaitsChannel => held.Count > 0;

        /// <summary>Why the last channel may have lost messages, until the next has joined.</summary>
        public CulvertException? Cut { get; private set; }

        /// <summary>With no list, it is a broadcast.</summary>
        public void Send(ReadOnlySpan<byte> data, IReadOnlyList<string>? to)
        {
            var payload = new SharedBytes(PooledBytes.Copy(data));
            Accepted++;
            if (membership.Channel != null)
            {
                Number(payload, to, Accepted);
                return;
            }
            held.Push((payload, to?.ToArray()));
            heldBytes += payload.Cost;
        }

        /// <summary>Whether the messages up to that serial have reached all their recipients. It throws, once, if some never will.</summary>
        public bool HasDelivered(ulong serial)
        {
            ulong first = kept.Count > 0 ? kept[0].Serial : Accepted - (ulong)held.Count + 1;
            if (membership.Id != 0 && (first <= serial || forgotten > delivered))
            {
                return false;
            }
            var failure = lost != null ? new CulvertException(Reasons.MessagesLost, lost)
                : membership.Id == 0 ? new CulvertException(Reasons.UnsupportedVersion, "the relay confirms no messages: upgrade it")
                : null;
            lost = null;
            return failure == null ? true : throw failure;
        }

        /// <summary>Goes on in the same membership, from what the relay has.</summary>
        public void Resume(ulong count, ulong bytesOfNext)
        {
            queue.Resume(count, bytesOfNext);
            received = count;
        }

        /// <summary>Starts a new membership. The others take a new grant for a new member, and so could not tell its repeats.</summary>
        public void Restart(bool resumes, bool sameGrant)
        {
            while (!sameGrant && kept.Count > 0)
            {
                lost = "the pipe was rejoined with a new ticket before its last reliable messages were confirmed";
                PopKept();
            }
            if (forgotten > delivered || (!resumes && kept.Count > 0))
            {
                lost = "the relay was lost with reliable messages that cannot be sent again";
            }
            sent = received = delivered = forgotten = 0;
            for (int i = 0; i < kept.Count; i++)
            {
                kept[i].Position = 0;
            }
            queue.Clear();
            queue = new ReliableQueue(keeps: resumes);
        }

        public void Attach(Channel channel, List<Peer> roster)
        {
            (channel.Out.Reliable, unconfirmed, Cut, heldBytes) = (queue, false, null, 0);
            Sync(roster);
            while (held.Count > 0)
            {
                var (payload, to) = held.Pop();
                Number(payload, to, Accepted - (ulong)held.Count);
            }
            ReleaseKept();
        }

        public void Detach(CulvertException cause)
        {
            Cut = unconfirmed && cause is not { Reason: Reasons.Left, Remote: true } ? cause : null;
            if (membership.Id == 0)
            {
                queue.Clear();
            }
        }

        /// <summary>Sends what they are owed to those of the members whose introduction asks for it.</summary>
        public void Sync(IEnumerable<Peer> members)
        {
            var asking = members.Where(peer => peer.WantsSync).ToList();
            for (int i = 0; i < kept.Count && asking.Count > 0; i++)
            {
                var message = kept[i];
                // The relay holds the first copy for as long as it holds the member, who could otherwise ask for any number.
                ulong Once(Contact contact)
                {
                    if (contact.Replayed.Membership == membership.Id && message.Serial <= contact.Replayed.Serial)
                    {
                        return 0;
                    }
                    contact.Replayed = (membership.Id, message.Serial);
                    return message.NumberFor(contact);
                }
                if (Route(asking, Once))
                {
                    kept[i].Position = Push(new DataHeader { Counted = true }, message.Payload.Share());
                }
            }
            if (Route(asking, contact => contact.Addressed))
            {
                Push(new DataHeader { Counted = true, Notice = true, Broadcasts = Broadcasts }, new SharedBytes(default));
            }
        }

        public void OnAck(ulong count, ulong everywhere)
        {
            queue.Acknowledge(everywhere <= count ? count : throw CulvertException.Protocol("an Ack counts more delivered than received"));
            (received, delivered) = (count, everywhere);
            ReleaseKept();
        }

        /// <summary>Frees the oldest messages, as far as every member has them or there is no room.</summary>
        public void ReleaseKept()
        {
            for (; kept.Count > 0; PopKept())
            {
                bool awaited = IsOwedToMissing(kept[0]);
                if (kept[0].Position <= delivered && !awaited)
                {
                    continue;
                }
                if (keptBytes <= KeptRoom || kept[0].Position > received)
                {
                    return;
                }
                forgotten = Math.Max(forgotten, kept[0].Position);
                lost = awaited ? $"over {KeptRoom >> 20} MiB waited for a member that had yet to reach the new relay" : lost;
            }
        }

        private void Number(SharedBytes payload, IReadOnlyList<string>? to, ulong serial)
        {
            var recipients = to == null ? null : membership.Roster.Named(to);
            route.Clear();
            if (recipients?.Count == 0)
            {
                payload.Release();
                return;
            }
            if (membership.Id == 0)
            {
                recipients?.ForEach(peer => route.Number(peer.Number));
                unconfirmed = true;
                Push(default, payload);
                return;
            }
            var message = new Kept { Payload = payload, Serial = serial, Broadcast = to == null ? Broadcasts += Frame.NumberStep : 0 };
            if (recipients != null)
            {
                message.To = recipients.Select(peer => (peer.Contact, peer.Contact.Addressed += Frame.NumberStep)).ToArray();
                Route(recipients, contact => contact.Addressed);
            }
            message.Position = Push(new DataHeader { Counted = to != null, Sequence = message.Broadcast }, payload.Share());
            kept.Push(message);
            keptBytes += payload.Cost;
        }

        // Pairs each member that is on this relay with its number for a message, and reports whether any has one.
        private bool Route(List<Peer> members, Func<Contact, ulong> numberFor)
        {
            route.Clear();
            foreach (var peer in members)
            {
                if (peer.Id != 0 && numberFor(peer.Contact) is not 0 and ulong number)
                {
                    route.Number(peer.Id).Number(number);
                }
            }
            return route.Length > 0;
        }

        private ulong Push(in DataHeader header, SharedBytes payload)
        {
            queue.Push(header, route.Span, payload);
            return ++sent;
        }

        private bool IsOwedToMissing(in Kept message)
        {
            var missing = membership.Roster.Missing;
            for (int i = 0; i < missing.Count; i++)
            {
                if (!missing[i].NoReplay && message.NumberFor(missing[i].Contact) != 0)
                {
                    return true;
                }
            }
            return false;
        }

        private void PopKept()
        {
            keptBytes -= kept[0].Payload.Cost;
            kept.Pop().Payload.Release();
        }

        private struct Kept
        {
            public SharedBytes Payload;
            public ulong Serial; // among those accepted
            public ulong Position; // among those sent in the present membership, or 0
            public ulong Broadcast; // its number, if it is one
            public (Contact Contact, ulong Number)[]? To;

            /// <summary>What a member knows the message by, or 0 if it is not owed it.</summary>
            public readonly ulong NumberFor(Contact contact) =>
                Broadcast > contact.Since ? Broadcast : To?.FirstOrDefault(to => to.Contact == contact).Number ?? 0;
        }
    }
}
